# Airflow on PostgreSQL with Celery workers and Redis. Run `make .env` first; see docs/airflow.md.

x-airflow: &airflow
  build: .
  # Your own ids, so that the lists in the shared folder belong to you.
  user: "${LIFTLINE_USER:?run make .env}"
  environment: &environment
    LIFTLINE_CAMPAIGNS: /campaigns
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make .env}
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /airflow/passwords.json
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run make .env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make .env}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
    # A step uses every core that it finds.
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
  volumes:
    # Campaign files, their data, and out/: every step of a run must see the same folder.
    - ${CAMPAIGNS:-./campaigns}:/campaigns
    - logs:/airflow/logs
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    volumes:
      - database:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD, pg_isready, --dbname, "postgresql://airflow@localhost:5432/airflow"]

  redis:
    image: redis:7.2
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    restart: unless-stopped
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep PONG"]

  migrate:
    <<: *airflow
    command: [airflow, db, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make .env}
    command:
      - sh
      - -c
      - |
        python -c 'import json, os; print(json.dumps({"admin": os.environ["ADMIN_PASSWORD"]}))' > /airflow/passwords.json
        exec airflow api-server --port 8080
    ports:
      - 127.0.0.1:${PORT:-8080}:8080
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:8080/api/v2/version')"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  worker:
    <<: *airflow
    command: [airflow, celery, worker, --skip-serve-logs]
    deploy:
      replicas: 2
    stop_grace_period: 5m
    depends_on:
      api-server: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$(hostname)"

volumes:
  database:
  logs:
