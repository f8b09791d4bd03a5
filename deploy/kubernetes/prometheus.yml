# For a Prometheus in the pods' namespace that may list and watch pods. Beside this file, mount alerts.yml, and at
# secrets/ the two tokens of the secret `pointsman`.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: pointsman-learner
    authorization: {credentials_file: secrets/BANDIT_API_TOKEN}
    kubernetes_sd_configs: &pods
      - role: pod
        namespaces: {own_namespace: true}
        selectors: [{role: pod, label: app.kubernetes.io/part-of=pointsman}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: learner, action: keep}
      - &unless-ended {source_labels: [__meta_kubernetes_pod_phase], regex: Succeeded|Failed, action: drop}
      - &by-pod {source_labels: [__meta_kubernetes_pod_name], target_label: instance}

  - job_name: pointsman-sidecar
    authorization: {credentials_file: secrets/GATEWAY_API_TOKEN}
    kubernetes_sd_configs: *pods
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: sidecar, action: keep}
      - *unless-ended
      - *by-pod
