apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
  labels: {loads-app: "true"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: coordinator}
  template:
    metadata:
      labels: {app: coordinator}
    spec:
      containers:
        - name: orchestrator
          args: [coordinator]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          startupProbe:
            exec: {command: [orchestrator, probe, coordinator]}
          livenessProbe:
            exec: {command: [orchestrator, probe, coordinator, --allow-outage]}
