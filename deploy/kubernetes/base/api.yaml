# Until a key exists, it exits and says how to create one.
# The probes name a host, since ORCHESTRATOR_API_HOSTS would refuse the pod's address.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: orchestrator
          args: [api, --host, 0.0.0.0, --port, "2024"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          startupProbe:
            httpGet:
              path: /health
              port: 2024
              httpHeaders: [{name: Host, value: localhost}]
            timeoutSeconds: 5
            periodSeconds: 3
            failureThreshold: 40
          livenessProbe:
            httpGet:
              path: /health
              port: 2024
              httpHeaders: [{name: Host, value: localhost}]
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /ready
              port: 2024
              httpHeaders: [{name: Host, value: localhost}]
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]} # until the Service has stopped sending requests here
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {name: http, port: 2024}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: api}
