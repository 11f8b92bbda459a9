# For `promtool test rules`: which alerts fire, and when.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: a well cluster, with a few failures, one lost worker, an idle pool and no maxmemory
    interval: 1m
    input_series:
      - {series: 'up{job="orchestrator"}', values: 1x40}
      - {series: 'orchestrator_processes{role="coordinator"}', values: 2x40}
      - {series: 'orchestrator_queue_depth{pool="cpu"}', values: 0x40}
      - {series: 'orchestrator_workers{pool="cpu"}', values: 0x40}
      - {series: 'orchestrator_redis_bytes{kind="used"}', values: 900x40}
      - {series: 'orchestrator_redis_bytes{kind="limit"}', values: 0x40}
      - {series: 'orchestrator_task_recoveries_total{pool="llm"}', values: 1x4 500x35}
      - {series: 'orchestrator_runs_total{graph="g",outcome="failed"}', values: 0+1x40}
      - {series: 'orchestrator_runs_total{graph="g",outcome="succeeded"}', values: 0+50x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="orchestrator"}', values: 0x40}
      - {series: 'orchestrator_processes{role="coordinator"}', values: 0x40}
      - {series: 'orchestrator_queue_depth{pool="cpu"}', values: 3x40}
      - {series: 'orchestrator_workers{pool="cpu"}', values: 0x40}
      - {series: 'orchestrator_queue_age_seconds{pool="llm"}', values: 400x40}
      - {series: 'orchestrator_workers{pool="llm"}', values: 1x40}
      - {series: 'orchestrator_redis_bytes{kind="used"}', values: 900x40}
      - {series: 'orchestrator_redis_bytes{kind="limit"}', values: 1000x40}
      - {series: 'orchestrator_task_recoveries_total{pool="llm"}', values: 0+1x40}
      - {series: 'orchestrator_runs_total{graph="g",outcome="failed"}', values: 0+1x40}
      - {series: 'orchestrator_model_seconds_count{model="m",outcome="failed"}', values: 0+1x40}
      - {series: 'orchestrator_tool_calls_total{tool="t",outcome="failed"}', values: 0+1x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 40m, exp_samples: [{labels: "{}", value: 10}]}
