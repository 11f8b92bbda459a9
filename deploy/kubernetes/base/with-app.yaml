apiVersion: apps/v1
kind: Deployment
metadata:
  name: with-app
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35 # ORCHESTRATOR_DRAIN and 10 s
      containers:
        - name: orchestrator
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: app, optional: true}
          startupProbe: {periodSeconds: 5, timeoutSeconds: 15, failureThreshold: 60}
          # Longer than the two leases after which a stuck process logs its stacks and ends itself.
          livenessProbe: {periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 5}
