apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orchestrator
resources: [../../redis, redis.yaml, coordinator.yaml, workers.yaml, api.yaml, flower.yaml]

images:
  - name: orchestrator
    newName: registry.example.com/my-agents # your image, with your app in /app
    newTag: "1"

configMapGenerator:
  - name: settings
    literals:
      - ORCHESTRATOR_APP=orchestrator.graphs # such as app.py
      - ORCHESTRATOR_DRAIN=25
      - ORCHESTRATOR_FLOWER_URL=http://127.0.0.1:5555 # as a browser reaches it

patches:
  - {path: every-role.yaml, target: {kind: Deployment}}
  - {path: with-app.yaml, target: {kind: Deployment, labelSelector: loads-app}}
