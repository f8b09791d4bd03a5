# The gateway's config for compose and Kubernetes. integrations/litellm/config.yaml explains each setting.

model_list:
  - model_name: chat
    litellm_params: {model: openai/gpt-4o-mini, api_key: os.environ/OPENAI_API_KEY}
    model_info: {pointsman_arm: openai/gpt-4o-mini}
  - model_name: chat
    litellm_params: {model: anthropic/claude-haiku-4-5, api_key: os.environ/ANTHROPIC_API_KEY}
    model_info: {pointsman_arm: anthropic/claude-haiku-4-5}

litellm_settings:
  callbacks: pointsman.handler

router_settings:
  num_retries: 2
  retry_policy: {DefaultRetries: 2}

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  cancel_on_disconnect: true
  pass_through_endpoints:
    - path: /v1/feedback
      target: os.environ/FEEDBACK_URL
      methods: [POST]
      auth: false
      headers:
        Authorization: Bearer os.environ/GATEWAY_API_TOKEN
