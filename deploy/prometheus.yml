# Scrapes the services of compose.yaml. Paths are relative to this file, and each token's file holds the token alone.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: pointsman-learner
    authorization: {credentials_file: secrets/BANDIT_API_TOKEN}
    static_configs:
      - targets: ["learner:8090"]

  - job_name: pointsman-sidecar
    authorization: {credentials_file: secrets/GATEWAY_API_TOKEN}
    static_configs:
      - targets: ["sidecar:8091"]
