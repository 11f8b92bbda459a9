apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orchestrator
resources: [../base, scaling.yaml]
patches:
  - target: {kind: ScaledObject}
    patch: |
      - op: add
        path: /spec/triggers/0/metadata/serverAddress
        value: http://prometheus.monitoring.svc:9090 # the Prometheus that scrapes the API
      # With no metrics, keep the workers that there are.
      - {op: add, path: /spec/triggers/0/metadata/ignoreNullValues, value: "false"}
      - {op: add, path: /spec/minReplicaCount, value: 1}
      - {op: add, path: /spec/maxReplicaCount, value: 10}
      # A worker that is removed hands back its unfinished nodes, so shrink slowly.
      - op: add
        path: /spec/advanced
        value:
          horizontalPodAutoscalerConfig:
            behavior:
              scaleDown:
                stabilizationWindowSeconds: 600
                policies: [{type: Pods, value: 1, periodSeconds: 60}]
