# Scales on the offsets that the hosts mirror to Kafka. The pipeline that needs the most hosts decides.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: onceward
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: onceward
  # Never zero: retries, timers and alerts need a host even when there is no lag.
  minReplicaCount: 2
  maxReplicaCount: 6
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A static member's partitions wait out its session when it goes for good, so hosts go seldom.
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - { type: Pods, value: 1, periodSeconds: 300 }
  # excludePersistentLag: more hosts do not help a partition that is paused or stopped.
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        consumerGroup: trade-order-state
        lagThreshold: "1000"
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        consumerGroup: risk-feature-builder
        lagThreshold: "5000"
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        consumerGroup: reconcile
        lagThreshold: "10000"
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
