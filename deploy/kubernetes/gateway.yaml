apiVersion: apps/v1
kind: Deployment
metadata:
  name: pointsman-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: pointsman-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pointsman-gateway, app.kubernetes.io/part-of: pointsman}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # It starts before the gateway and stops after it, which needs Kubernetes 1.29.
        - name: sidecar
          restartPolicy: Always
          image: pointsman-learner
          imagePullPolicy: IfNotPresent
          args: [sidecar]
          env:
            - {name: GATEWAY_LEARNER_URL, value: "http://pointsman-learner:8090"}
            - {name: GATEWAY_STATE_DIR, value: /data/gateway.state}
            # The folder goes with the pod, so what waits in it gets longer to leave.
            - {name: GATEWAY_DRAIN_S, value: "20"}
            - {name: BANDIT_LOG_FORMAT, value: json}
            - {name: BANDIT_API_TOKEN, valueFrom: {secretKeyRef: {name: pointsman, key: BANDIT_API_TOKEN}}}
            - {name: GATEWAY_API_TOKEN, valueFrom: {secretKeyRef: {name: pointsman, key: GATEWAY_API_TOKEN}}}
            # Shared, so that any pod takes a rating of another's answer.
            - {name: GATEWAY_ENVELOPE_SECRET, valueFrom: {secretKeyRef: {name: pointsman, key: GATEWAY_ENVELOPE_SECRET}}}
          ports: [{name: sidecar, containerPort: 8091}]
          # No probe of /readyz: the gateway must serve while the learner is down.
          startupProbe: {httpGet: {path: /healthz, port: sidecar}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: sidecar}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts: [{name: state, mountPath: /data}]
      containers:
        - name: gateway
          image: pointsman-gateway
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/litellm/litellm.yaml, --host, 0.0.0.0, --port, "4000"]
          env:
            - {name: POINTSMAN_SIDECAR_URL, value: "http://127.0.0.1:8091"}
            - {name: FEEDBACK_URL, value: "http://127.0.0.1:8091/v1/feedback"}
            - {name: GATEWAY_API_TOKEN, valueFrom: {secretKeyRef: {name: pointsman, key: GATEWAY_API_TOKEN}}}
            - {name: LITELLM_MASTER_KEY, valueFrom: {secretKeyRef: {name: pointsman, key: LITELLM_MASTER_KEY}}}
            - {name: OPENAI_API_KEY, valueFrom: {secretKeyRef: {name: pointsman, key: OPENAI_API_KEY}}}
            - {name: ANTHROPIC_API_KEY, valueFrom: {secretKeyRef: {name: pointsman, key: ANTHROPIC_API_KEY}}}
          ports: [{name: gateway, containerPort: 4000}]
          startupProbe: {httpGet: {path: /health/liveliness, port: gateway}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /health/readiness, port: gateway}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: config, mountPath: /etc/litellm, readOnly: true}]
      volumes:
        - {name: state, emptyDir: {}}
        - {name: config, configMap: {name: pointsman-gateway}}
---
apiVersion: v1
kind: Service
metadata:
  name: pointsman-gateway
spec:
  selector: {app.kubernetes.io/name: pointsman-gateway}
  ports: [{name: http, port: 4000, targetPort: gateway}]
