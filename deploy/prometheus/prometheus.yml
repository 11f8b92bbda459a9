global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target only: every copy of the API reports the whole cluster.
  - job_name: orchestrator
    authorization:
      credentials_file: /run/secrets/metrics-key
    static_configs:
      - targets: ["api:2024"]
