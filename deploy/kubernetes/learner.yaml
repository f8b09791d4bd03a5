apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pointsman-learner
spec:
  # One learner writes to a SQLite store. Standbys need PostgreSQL.
  replicas: 1
  serviceName: pointsman-learner
  selector:
    matchLabels: {app.kubernetes.io/name: pointsman-learner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pointsman-learner, app.kubernetes.io/part-of: pointsman}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: learner
          image: pointsman-learner
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - {name: BANDIT_DB, value: /data/learner.db}
            - {name: BANDIT_LOG_FORMAT, value: json}
            - {name: BANDIT_API_TOKEN, valueFrom: {secretKeyRef: {name: pointsman, key: BANDIT_API_TOKEN}}}
            - {name: BANDIT_ADMIN_TOKEN, valueFrom: {secretKeyRef: {name: pointsman, key: BANDIT_ADMIN_TOKEN}}}
          ports: [{name: learner, containerPort: 8090}]
          # A start reads the whole store, and may migrate it.
          startupProbe: {httpGet: {path: /healthz, port: learner}, periodSeconds: 2, failureThreshold: 300}
          # Not /readyz: a learner that cannot commit still serves parameters and controls.
          livenessProbe: {httpGet: {path: /healthz, port: learner}, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
      volumes: [{name: scratch, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        # A block volume: SQLite's log does not work over a network file system.
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: pointsman-learner
spec:
  selector: {app.kubernetes.io/name: pointsman-learner}
  ports: [{name: http, port: 8090, targetPort: learner}]
