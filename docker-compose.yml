# A cluster on one Docker host. docs/production.md has the first start. Settings go in a .env beside this file:
#
#   REDIS_PASSWORD=...                     required
#   ORCHESTRATOR_FLOWER_AUTH=user:password required; the login of http://127.0.0.1:5555
#   APP_DIR=../my-agents                   your app's folder, mounted read-only; user 10001 must be able to read it
#   ORCHESTRATOR_APP=app.py                a file or module in it; default: the graphs that come with the package
#   APP_PACKAGES="asyncpg httpx"           what it imports besides this package
#   OPENAI_API_KEY=...                     this and any other name reach the processes that load your app
#   METRICS_KEY=..., GRAFANA_PASSWORD=...  for `--profile monitoring`; see docs/observability.md

name: orchestrator

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # it rotates, which the default does not

x-environment: &environment
  ORCHESTRATOR_REDIS_URL: ${EXTERNAL_REDIS_URL:-redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0}
  ORCHESTRATOR_PREFIX:
  ORCHESTRATOR_LOG_LEVEL:

x-health: &health
  interval: 30s
  timeout: 15s
  start_period: 1m

x-process: &process
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      APP_PACKAGES: ${APP_PACKAGES:-}
  init: true
  depends_on:
    redis:
      condition: service_healthy

x-with-app: &with-app
  <<: *process
  env_file:
    - path: .env
      required: false
  environment:
    <<: *environment
    ORCHESTRATOR_APP: ${ORCHESTRATOR_APP:-orchestrator.graphs}
    # Other services' logins are in .env too.
    ORCHESTRATOR_FLOWER_AUTH: ""
    GRAFANA_PASSWORD: ""
    METRICS_KEY: ""
  volumes:
    - type: bind
      source: ${APP_DIR:-./graphs}
      target: /app
      read_only: true
  stop_grace_period: ${STOP_GRACE:-35s} # ORCHESTRATOR_DRAIN and 10 s

x-worker: &worker
  <<: *with-app
  healthcheck:
    <<: *health
    test: [CMD, orchestrator, probe, worker]

services:
  redis:
    <<: *service
    image: redis:8-alpine
    user: redis
    entrypoint: [sh, /scripts/start.sh]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
      REDIS_MAXMEMORY:
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m # loading a large log
    volumes:
      - ./deploy/redis:/scripts:ro
      - redis-data:/data

  coordinator:
    <<: *with-app
    command: [coordinator]
    healthcheck:
      <<: *health
      test: [CMD, orchestrator, probe, coordinator]

  llm-worker:
    <<: *worker
    command: [worker, --pool, llm]

  tool-worker:
    <<: *worker
    command: [worker, --pool, tool]

  cpu-worker:
    <<: *worker
    command: [worker, --pool, cpu]

  # Until a key exists, it exits and says how to create one.
  api:
    <<: *process
    command: [api, --host, 0.0.0.0, --port, "2024"]
    environment:
      <<: *environment
      ORCHESTRATOR_FLOWER_URL: ${ORCHESTRATOR_FLOWER_URL:-http://127.0.0.1:${FLOWER_PORT:-5555}}
      ORCHESTRATOR_API_HOSTS: ${ORCHESTRATOR_API_HOSTS:+api,${ORCHESTRATOR_API_HOSTS}} # Prometheus calls it `api`
      ORCHESTRATOR_API_ORIGINS:
      ORCHESTRATOR_RECONNECT:
      ORCHESTRATOR_WEBHOOK_HOSTS:
    healthcheck:
      <<: *health
      test: no_proxy='*' python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:2024/ready')"
    ports:
      - 127.0.0.1:${API_PORT:-2024}:2024

  flower:
    <<: *process
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      <<: *environment
      ORCHESTRATOR_FLOWER_AUTH: ${ORCHESTRATOR_FLOWER_AUTH:?set it in .env as user:password}
    healthcheck:
      <<: *health
      test: no_proxy='*' python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"
    ports:
      - 127.0.0.1:${FLOWER_PORT:-5555}:5555

  # Prometheus and Jaeger have no login, so they are not published. Grafana shows both.
  prometheus:
    <<: *service
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets: [metrics-key]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus

  jaeger:
    <<: *service
    profiles: [monitoring]
    image: jaegertracing/jaeger:2.10.0
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0

  grafana:
    <<: *service
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    # Checked here, since Compose would demand the variable even without the profile, and Grafana's default is `admin`.
    entrypoint: [sh, -c, ': "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_PASSWORD in .env}"; exec /run.sh']
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/orchestrator.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-data:/var/lib/grafana
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000

secrets:
  metrics-key:
    environment: METRICS_KEY

volumes:
  redis-data:
  prometheus-data:
  grafana-data:
