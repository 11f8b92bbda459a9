apiVersion: apps/v1
kind: Deployment
metadata:
  name: flower
spec:
  replicas: 1
  selector:
    matchLabels: {app: flower}
  template:
    metadata:
      labels: {app: flower}
    spec:
      containers:
        - name: orchestrator
          args: [flower, --host, 0.0.0.0, --port, "5555"]
          env:
            - name: ORCHESTRATOR_FLOWER_AUTH
              valueFrom:
                secretKeyRef: {name: orchestrator, key: flower-auth}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          readinessProbe:
            httpGet: {path: /healthcheck, port: 5555}
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: flower
spec:
  selector: {app: flower}
  ports:
    - {name: http, port: 5555}
