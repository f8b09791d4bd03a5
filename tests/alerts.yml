# Each case starts healthy, turns bad after 20 minutes, and must fire its own alert and no other.
rule_files: [../deploy/alerts.yml]
tests:
  - name: LearnerBudgetHigh
    interval: 1m
    input_series:
      - &writer {series: bandit_learner_writer, values: 1x50}
      - {series: bandit_learner_history_utilization, values: 0.8x20 0.81x20}
    promql_expr_test:
      - &quiet {expr: &firing 'count without (alertstate, severity) (ALERTS{alertstate="firing"})', eval_time: 20m}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="LearnerBudgetHigh"}', value: 1}]}
  - name: LearnerBudgetFilling
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_commit_events_sum, values: 0+13200x20 279000+15000x25}
      - {series: bandit_learner_history_ts1_events, values: 0+6000x46}
      - {series: bandit_learner_history_window_seconds, values: 7200x46}
      - {series: bandit_learner_history_skew_seconds, values: 300x46}
      - {series: bandit_learner_history_ts2_limit, values: 1000000x46}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 45m, exp_samples: [{labels: '{alertname="LearnerBudgetFilling"}', value: 1}]}
  - name: LearnerBudgetFull
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="history_full_within_window"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerBudgetFull"}', value: 1}]}
  - name: LearnerTs1CapNear
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_history_ts1_events, values: 80x20 81x20}
      - {series: bandit_learner_history_ts1_limit, values: 100x41}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="LearnerTs1CapNear"}', value: 1}]}
  - name: LearnerTs1CapReached
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="history_full_ts1"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerTs1CapReached"}', value: 1}]}
  - name: LearnerArmsFull
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="arms_full"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerArmsFull"}', value: 1}]}
  - name: LearnerOverloaded
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="overloaded"}', values: 0x15 9x4 10+1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="LearnerOverloaded"}', value: 1}]}
  - name: LearnerHistoryDamaged
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_history_damaged_events, values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerHistoryDamaged"}', value: 1}]}
  - name: LearnerHistoryDamaged after a repair
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_history_damaged_events, values: 0x40}
      - {series: 'bandit_learner_refused_total{kind="rating",reason="history_damaged"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerHistoryDamaged"}', value: 1}]}
  - name: LearnerStoreFailing
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_store_failing, values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 23m, exp_samples: [{labels: '{alertname="LearnerStoreFailing"}', value: 1}]}
  - name: LearnerCommitsSlow
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_commit_seconds_bucket{le="0.25"}', values: 0+100x20 2095+95x20}
      - {series: 'bandit_learner_commit_seconds_bucket{le="0.5"}', values: 0+100x41}
      - {series: 'bandit_learner_commit_seconds_bucket{le="+Inf"}', values: 0+100x41}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="LearnerCommitsSlow"}', value: 1}]}
  - name: LearnerWalLarge
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_storage_wal_bytes, values: 67108864x20 70000000x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="LearnerWalLarge"}', value: 1}]}
  - name: LearnerMaintenanceFailing
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_maintenance_failing, values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="LearnerMaintenanceFailing"}', value: 1}]}
  - name: LearnerMaintenanceStalled
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_maintenance_runs_total, values: 0+1x20 20x20}
      - {series: 'bandit_learner_maintenance_runs_total{instance="standby"}', values: 0x41}
      - {series: 'bandit_learner_writer{instance="standby"}', values: 0x41}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="LearnerMaintenanceStalled"}', value: 1}]}
  - name: LearnerClockInDoubt
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_clock_uncertainty_seconds, values: 0x20 600x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 23m, exp_samples: [{labels: '{alertname="LearnerClockInDoubt"}', value: 1}]}
  - name: LearnerEventsTooOld
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="outside_history_window"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerEventsTooOld"}', value: 1}]}
  - name: LearnerEventsFromTheFuture
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="decision_time_in_future"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerEventsFromTheFuture"}', value: 1}]}
  - name: LearnerEventsConflict
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="conflict"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerEventsConflict",reason="conflict"}', value: 1}]}
  - name: LearnerEventsConflict
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_refused_total{kind="rating",reason="composition_mismatch"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerEventsConflict",reason="composition_mismatch"}', value: 1}]}
  - name: GatewaySidecarDown
    interval: 1m
    input_series:
      - *writer
      - {series: 'up{job="pointsman-sidecar",instance="a"}', values: 1x17 0 1 1 0x20}
      - {series: 'up{job="pointsman-sidecar",instance="b"}', values: 1x40}
      - {series: 'up{job="unrelated",instance="a"}', values: 0x40}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="GatewaySidecarDown",job="pointsman-sidecar",instance="a"}', value: 1}]}
  - name: GatewaySidecarDown
    interval: 1m
    input_series:
      - *writer
      - {series: 'up{job="other",instance="a"}', values: 1x20 0x20}
      - {series: 'gateway_bandit_params_age_seconds{job="other",instance="a"}', values: 1x20 stale}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="GatewaySidecarDown",job="other",instance="a"}', value: 1}]}
  - name: GatewayDroppingRewards
    interval: 1m
    input_series:
      - *writer
      - {series: 'gateway_bandit_rewards_dropped{reason="queue_full"}', values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="GatewayDroppingRewards",reason="queue_full"}', value: 1}]}
  - name: GatewayRewardsSetAside
    interval: 1m
    input_series:
      - *writer
      - {series: gateway_bandit_rewards_set_aside, values: 0x20 3x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="GatewayRewardsSetAside"}', value: 1}]}
  - name: GatewayParametersStale
    interval: 1m
    input_series:
      - *writer
      - {series: gateway_bandit_params_age_seconds, values: 1x20 61+60x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="GatewayParametersStale"}', value: 1}]}
  - name: GatewayWindowShort
    interval: 1m
    input_series:
      - *writer
      - {series: gateway_bandit_learner_history_window_short, values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="GatewayWindowShort"}', value: 1}]}
  - name: GatewayWindowShort
    interval: 1m
    input_series:
      - *writer
      - {series: gateway_bandit_feedback_horizon_beyond_window, values: 0x20 1+1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="GatewayWindowShort"}', value: 1}]}
  - name: LearnerHasNoWriter
    interval: 1m
    input_series:
      - {series: 'bandit_learner_writer{job="a",instance="old"}', values: 1x10 0x30}
      - {series: 'bandit_learner_writer{job="a",instance="new"}', values: 0x10 1x9 0x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="LearnerHasNoWriter",job="a"}', value: 1}]}
  - name: LearnerHasNoWriter
    interval: 1m
    input_series:
      - *writer
      - {series: 'bandit_learner_writer{job="a"}', values: 1x20 stale}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="LearnerHasNoWriter",job="a"}', value: 1}]}
  - name: LearnerArmFell
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_falls_total, values: 1x20 2x25}
      - {series: 'bandit_learner_arm_fall_age_seconds{key="chat",arm="small"}', values: 5000+60x20 0+60x25}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerArmFell",key="chat",arm="small"}', value: 1}]}
      - {expr: *firing, eval_time: 40m}
  - name: LearnerArmFell
    interval: 1m
    input_series:
      - *writer
      - {series: bandit_learner_falls_total, values: 0x20 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="LearnerArmFell"}', value: 1}]}
  - name: LearnerKeyWaitingForRatings
    interval: 1m
    input_series:
      - {series: bandit_learner_writer, values: 1x90}
      - {series: 'bandit_learner_key_guarded_share{key="chat"}', values: 0.1x20 0.9x70}
      - {series: 'bandit_learner_arm_requests_total{key="chat",arm="small"}', values: 0+5x90}
      - {series: 'bandit_learner_arm_requests_total{key="chat",arm="large"}', values: 0+5x90}
      - {series: 'bandit_learner_key_guarded_share{key="idle"}', values: 1x90}
      - {series: 'bandit_learner_arm_requests_total{key="idle",arm="small"}', values: 7x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 75m}
      - {expr: *firing, eval_time: 85m, exp_samples: [{labels: '{alertname="LearnerKeyWaitingForRatings",key="chat"}', value: 1}]}
