# A StatefulSet for its stable pod names, which are the hosts' static ids in their groups.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: onceward
spec:
  # The scaler sets `replicas`.
  serviceName: onceward-hosts
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: { app.kubernetes.io/name: onceward }
  template:
    metadata:
      labels: { app.kubernetes.io/name: onceward }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7700"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A host takes 20 s at most to stop.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: onceward }
      containers:
        - name: onceward
          image: onceward
          env:
            - name: INSTANCE_ID
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - { name: XDG_CACHE_HOME, value: /tmp }
          envFrom:
            - configMapRef: { name: onceward-addresses }
            - secretRef: { name: onceward }
          ports:
            - { name: admin, containerPort: 7700 }
          # The port opens once the store is migrated and the plugins are compiled.
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/onceward, readOnly: true }
            - { name: scratch, mountPath: /tmp }
            - { name: archive, mountPath: /var/lib/onceward }
      volumes:
        - name: config
          configMap: { name: onceward-config }
        - name: scratch
          emptyDir: {}
        - name: archive
          persistentVolumeClaim: { claimName: onceward-archive }
---
# One folder for all hosts. With the archive in a bucket, remove this and its volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: onceward-archive
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 100Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: onceward-hosts
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: onceward }
  ports:
    - { name: admin, port: 7700, targetPort: admin }
---
# For the CLI and the console. Any host answers for all.
apiVersion: v1
kind: Service
metadata:
  name: onceward
spec:
  selector: { app.kubernetes.io/name: onceward }
  ports:
    - { name: admin, port: 7700, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onceward
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: onceward }
