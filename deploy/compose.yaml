# A learner, a LiteLLM gateway with its sidecar, and Prometheus. In this folder:
#   ./make-secrets && docker compose up --build
name: pointsman

services:
  learner:
    build: ..
    command: [serve]
    environment:
      BANDIT_DB: /data/learner.db
      BANDIT_API_TOKEN: ${BANDIT_API_TOKEN:?run ./make-secrets}
      BANDIT_ADMIN_TOKEN: ${BANDIT_ADMIN_TOKEN:?run ./make-secrets}
    ports: ["127.0.0.1:8090:8090"]
    volumes: [learner:/data]
    mem_limit: 768m
    stop_grace_period: 30s
    restart: unless-stopped

  sidecar:
    build: ..
    command: [sidecar]
    environment:
      GATEWAY_LEARNER_URL: http://learner:8090
      GATEWAY_STATE_DIR: /data/gateway.state
      BANDIT_API_TOKEN: ${BANDIT_API_TOKEN:?run ./make-secrets}
      GATEWAY_API_TOKEN: ${GATEWAY_API_TOKEN:?run ./make-secrets}
      GATEWAY_ENVELOPE_SECRET: ${GATEWAY_ENVELOPE_SECRET:?run ./make-secrets}
    volumes: [sidecar:/data]
    # Only for the order of stopping: each outlasts what reports to it, and none needs another to start.
    depends_on: [learner]
    restart: unless-stopped

  gateway:
    build: {context: .., dockerfile: deploy/gateway.Dockerfile}
    command: [--config, /etc/litellm/litellm.yaml, --host, 0.0.0.0, --port, "4000"]
    environment:
      POINTSMAN_SIDECAR_URL: http://sidecar:8091
      FEEDBACK_URL: http://sidecar:8091/v1/feedback
      GATEWAY_API_TOKEN: ${GATEWAY_API_TOKEN:?run ./make-secrets}
      LITELLM_MASTER_KEY: ${LITELLM_MASTER_KEY:?run ./make-secrets}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    ports: ["127.0.0.1:4000:4000"]
    volumes: [./litellm.yaml:/etc/litellm/litellm.yaml:ro]
    depends_on: [sidecar]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets:
      - {source: learner-token, target: /etc/prometheus/secrets/BANDIT_API_TOKEN}
      - {source: sidecar-token, target: /etc/prometheus/secrets/GATEWAY_API_TOKEN}
    restart: unless-stopped

secrets:
  learner-token: {environment: BANDIT_API_TOKEN}
  sidecar-token: {environment: GATEWAY_API_TOKEN}

volumes:
  learner:
  sidecar:
  prometheus:
