apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: redis-scripts
    files: [start.sh, backup.sh, restore.sh]
