# A cluster on one Docker host. Put these in a file named .env beside this one:
#
#   REDIS_PASSWORD=...                     required; `openssl rand -hex 24` makes one
#   ORCHESTRATOR_FLOWER_AUTH=user:password required; the login of http://127.0.0.1:5555
#   APP_DIR=../my-agents                   your app's folder, mounted read-only; user 10001 must be able to read it
#   ORCHESTRATOR_APP=app.py                a file or module in it; default: the graphs that come with the package
#   APP_PACKAGES="asyncpg httpx"           what it imports besides this package
#   OPENAI_API_KEY=...                     this and anything else in .env reaches the workers only
#
#   docker compose up --build --detach --scale llm-worker=3
#   docker compose exec coordinator orchestrator runs

name: orchestrator

x-process: &process
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      APP_PACKAGES: ${APP_PACKAGES:-}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy
  environment: &environment
    ORCHESTRATOR_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    ORCHESTRATOR_APP: ${ORCHESTRATOR_APP:-orchestrator.graphs}
  volumes:
    - type: bind
      source: ${APP_DIR:-./graphs}
      target: /app
      read_only: true

x-worker: &worker
  <<: *process
  env_file:
    - path: .env
      required: false
  stop_grace_period: 35s # longer than ORCHESTRATOR_DRAIN

services:
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    command:
      - sh
      - -c
      - |
        case "$$REDISCLI_AUTH" in *[!A-Za-z0-9._~-]*)
          echo "REDIS_PASSWORD goes into a URL, so use only letters, digits and . _ ~ -" >&2; exit 1
        esac
        exec docker-entrypoint.sh redis-server --requirepass "$$REDISCLI_AUTH" --save "" \
          --appendonly yes --appendfsync always --maxmemory-policy noeviction --maxmemory ${REDIS_MAXMEMORY:-2gb}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m # loading a large log
    volumes:
      - redis-data:/data

  coordinator:
    <<: *process
    command: [coordinator]

  llm-worker:
    <<: *worker
    command: [worker, --pool, llm]

  tool-worker:
    <<: *worker
    command: [worker, --pool, tool]

  flower:
    <<: *process
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      <<: *environment
      ORCHESTRATOR_FLOWER_AUTH: ${ORCHESTRATOR_FLOWER_AUTH:?set it in .env as user:password}
    ports:
      - 127.0.0.1:${FLOWER_PORT:-5555}:5555

volumes:
  redis-data:
