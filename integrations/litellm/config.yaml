# Install the pointsman wheel beside LiteLLM, start `learner serve` and `learner sidecar`, then:
#   litellm --config config.yaml

model_list:
  # A model group is learned when its deployments have a `pointsman_arm`. What is learned is kept
  # under that name, so it outlasts a change of API key.
  - model_name: chat
    litellm_params:
      model: openai/gpt-4o-mini
      api_key: os.environ/OPENAI_API_KEY
    model_info:
      pointsman_arm: openai/gpt-4o-mini
  - model_name: chat
    litellm_params:
      model: anthropic/claude-haiku-4-5
      api_key: os.environ/ANTHROPIC_API_KEY
    model_info:
      pointsman_arm: anthropic/claude-haiku-4-5
      # Optional. Arms of one model are taken to be equal in quality, so the faster or cheaper wins without ratings.
      pointsman_model: claude-haiku-4-5

litellm_settings:
  callbacks: pointsman.handler

router_settings:
  num_retries: 2
  # A 4xx counts against an arm only once another has served the request, so let another try.
  retry_policy:
    DefaultRetries: 2

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  # Without this, LiteLLM waits on for a client that has hung up, and no hook tells of it.
  cancel_on_disconnect: true
  # Clients rate an answer by posting its x-pointsman-envelope header here. The signed envelope is their permit.
  # With `auth: true`, LiteLLM would answer 403 to every key but an admin's.
  pass_through_endpoints:
    - path: /v1/feedback
      target: http://127.0.0.1:8091/v1/feedback
      methods: [POST]
      auth: false
      headers:
        Authorization: Bearer os.environ/GATEWAY_API_TOKEN
