groups:
  - name: orchestrator
    rules:
      - alert: OrchestratorUnreachable
        expr: absent(up{job="orchestrator"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No metrics arrive, so no other alert can fire. Check the API, Redis and the scraper's key.

      - alert: OrchestratorNoCoordinator
        expr: orchestrator_processes{role="coordinator"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is alive, so no run advances. Start one.

      - alert: OrchestratorPoolUnserved
        expr: orchestrator_queue_depth > 0 and orchestrator_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Tasks wait in the pool {{ $labels.pool }}, which has no worker. Start one.

      - alert: OrchestratorRedisFull
        expr: orchestrator_redis_bytes{kind="used"} / ignoring (kind) (orchestrator_redis_bytes{kind="limit"} > 0) > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis is over 80% of maxmemory, so new runs are refused. Raise it, or delete old threads.

      - alert: OrchestratorRedisFilling
        expr: orchestrator_redis_bytes{kind="used"} / ignoring (kind) (orchestrator_redis_bytes{kind="limit"} > 0) > 0.65
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis nears the 80% of maxmemory at which new runs are refused. Raise it, or set a retention.

      - alert: OrchestratorQueueSlow
        expr: orchestrator_queue_age_seconds > 300 and orchestrator_workers > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tasks in the pool {{ $labels.pool }} wait over five minutes. Add workers.

      - alert: OrchestratorWorkersLost
        expr: sum by (pool) (increase(orchestrator_task_recoveries_total[10m])) > 0
        for: 15m # one loss leaves the window before this is over
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} keeps losing workers. Look for crashes and out-of-memory kills.

      - alert: OrchestratorRunsFailing
        expr: |
          sum by (graph) (increase(orchestrator_runs_total{outcome="failed"}[15m])) >= 5
            and sum by (graph) (rate(orchestrator_runs_total{outcome="failed"}[15m]))
              / sum by (graph) (rate(orchestrator_runs_total{outcome=~"succeeded|failed"}[15m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the runs of {{ $labels.graph }} fail. See `orchestrator runs --status failed`.

      - alert: OrchestratorModelFailing
        expr: |
          sum by (model) (increase(orchestrator_model_seconds_count{outcome="failed"}[10m])) >= 5
            and sum by (model) (rate(orchestrator_model_seconds_count{outcome="failed"}[10m]))
              / sum by (model) (rate(orchestrator_model_seconds_count[10m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of the requests to {{ $labels.model }} fail. The workers' logs have the errors.

      - alert: OrchestratorToolFailing
        expr: |
          sum by (tool) (increase(orchestrator_tool_calls_total{outcome="failed"}[15m])) >= 5
            and sum by (tool) (rate(orchestrator_tool_calls_total{outcome="failed"}[15m]))
              / sum by (tool) (rate(orchestrator_tool_calls_total[15m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over half of the calls of {{ $labels.tool }} fail. The viewer has their results.
