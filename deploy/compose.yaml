# One host with Kafka, PostgreSQL and Valkey, to try on one machine. Nothing here is replicated or encrypted.
#
#   export ONCEWARD_TOKEN=$(openssl rand -hex 32) DB_PASSWORD=$(openssl rand -hex 16)
#   docker compose --file deploy/compose.yaml up --build

name: onceward

services:
  onceward:
    build: &build { context: .., dockerfile: deploy/Dockerfile }
    environment: &environment
      INSTANCE_ID: onceward-0
      ONCEWARD_TOKEN: ${ONCEWARD_TOKEN:?choose the admin token}
      DB_PASSWORD: ${DB_PASSWORD:?choose the database password}
      # Until these two are set, alerts wait in the store, and orders that need a credit score go to review.
      ALERT_WEBHOOK: ${ALERT_WEBHOOK:-http://alerts.invalid}
      CREDIT_URL: ${CREDIT_URL:-http://credit.invalid/score}
    volumes:
      - &config ./onceward.toml:/etc/onceward/onceward.toml:ro
      - archive:/var/lib/onceward
    ports: ["127.0.0.1:7700:7700"]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      topics: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }
      valkey: { condition: service_started }

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Containers reach it as kafka:9092, and this machine as localhost:29092.
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,OUTSIDE://:29092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://localhost:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:29092:29092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    build: *build
    command: [topics, apply]
    environment: *environment
    volumes: [*config]
    depends_on:
      kafka: { condition: service_healthy }

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: onceward
      POSTGRES_PASSWORD: ${DB_PASSWORD:?choose the database password}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # By TCP, because the server that first sets the database up listens on a socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, onceward]
      interval: 2s
      retries: 30

  valkey:
    image: valkey/valkey:8
    command: [valkey-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]

volumes:
  archive:
  kafka:
  postgres:
