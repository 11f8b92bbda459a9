# Each threshold is the tasks for one worker: 70% of its --concurrency, or all of it for cpu.
# Running tasks count, or busy workers with an empty queue would be scaled away.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: llm-worker
spec:
  scaleTargetRef: {name: llm-worker}
  triggers:
    - type: prometheus
      metadata:
        query: max(orchestrator_queue_depth{pool="llm"}) + max(orchestrator_tasks_running{pool="llm"})
        threshold: "700"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tool-worker
spec:
  scaleTargetRef: {name: tool-worker}
  triggers:
    - type: prometheus
      metadata:
        query: max(orchestrator_queue_depth{pool="tool"}) + max(orchestrator_tasks_running{pool="tool"})
        threshold: "140"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: cpu-worker
spec:
  scaleTargetRef: {name: cpu-worker}
  triggers:
    - type: prometheus
      metadata:
        query: max(orchestrator_queue_depth{pool="cpu"}) + max(orchestrator_tasks_running{pool="cpu"})
        threshold: "2"
