# kubectl apply --kustomize deploy
#
# It needs KEDA, and a Secret named onceward with ONCEWARD_TOKEN, DB_PASSWORD and ALERT_WEBHOOK.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/hosts.yaml
  - kubernetes/scaler.yaml

images:
  - name: onceward
    newName: registry.example.com/onceward
    newTag: 0.1.0

# The generated names change with the contents, so an edit rolls the pods.
configMapGenerator:
  - name: onceward-config
    files: [onceward.toml]
  - name: onceward-addresses
    literals:
      # The scaler names the brokers too.
      - KAFKA_BROKERS=kafka.kafka.svc:9092
      - DB_HOST=postgres
      - REDIS_URL=redis://valkey:6379
      - CREDIT_URL=http://credit/score
