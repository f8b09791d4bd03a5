# Prometheus alert rules for learners and gateways. Name this file under `rule_files`.
# Scrape the learners that share a store under one job.
groups:
  - name: pointsman-capacity
    rules:
      - alert: LearnerBudgetHigh
        expr: bandit_learner_history_utilization > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history budget is over 80% used. Raise BANDIT_HISTORY_MAX_EVENTS before it refuses events.

      - alert: LearnerBudgetFilling
        # An event stays for the window plus the skew, so that time's worth of ts2 events must fit.
        expr: |
          (rate(bandit_learner_commit_events_sum[10m]) - deriv(bandit_learner_history_ts1_events[10m]))
            * (bandit_learner_history_window_seconds + bandit_learner_history_skew_seconds)
            > bandit_learner_history_ts2_limit
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: At the present rate the history budget will fill. Raise BANDIT_HISTORY_MAX_EVENTS.

      - alert: LearnerBudgetFull
        expr: sum without (kind, reason) (increase(bandit_learner_refused_total{reason="history_full_within_window"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The history budget is full and rewards are lost (507). Raise BANDIT_HISTORY_MAX_EVENTS.

      - alert: LearnerTs1CapNear
        expr: bandit_learner_history_ts1_events > 0.8 * bandit_learner_history_ts1_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ts1 events, which never expire, are over 80% of their cap. Move to ts2 or raise BANDIT_REWARD_EVENT_LIMIT.

      - alert: LearnerTs1CapReached
        expr: sum without (kind, reason) (increase(bandit_learner_refused_total{reason="history_full_ts1"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: ts1 events are refused at their cap. Move to ts2 or raise BANDIT_REWARD_EVENT_LIMIT.

      - alert: LearnerArmsFull
        expr: sum without (kind, reason) (increase(bandit_learner_refused_total{reason="arms_full"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: New arms are refused (507). Delete unused ones or raise BANDIT_MAX_ARMS.

      - alert: LearnerOverloaded
        expr: sum without (kind, reason) (increase(bandit_learner_refused_total{reason="overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The learner's queue keeps filling. Look at its CPU and its commit times.

  - name: pointsman-store
    rules:
      - alert: LearnerHasNoWriter
        # The look back remembers a job whose learners have all gone silent.
        expr: |
          (count by (job) (last_over_time(bandit_learner_writer[1d])) unless on (job) bandit_learner_writer == 1)
            or absent_over_time(bandit_learner_writer[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No learner is writing. Gateways route by old parameters, and hold rewards until the retry horizon.

      - alert: LearnerStoreFailing
        expr: bandit_learner_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store cannot commit. /readyz and the log say whether it is locked, full or broken.

      - alert: LearnerHistoryDamaged
        expr: |
          bandit_learner_history_damaged_events > 0
            or sum without (kind, reason) (increase(bandit_learner_refused_total{reason="history_damaged"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Stored events are damaged or lost, and their decisions are refused (409). Run `learner check`, and look at the disk.

      - alert: LearnerCommitsSlow
        expr: histogram_quantile(0.99, rate(bandit_learner_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one commit in a hundred takes over 250 ms. Look at the disk.

      - alert: LearnerWalLarge
        expr: bandit_learner_storage_wal_bytes > 64 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The write-ahead log is over 64 MiB. Look for a reader or a backup that holds the store open.

      - alert: LearnerMaintenanceFailing
        expr: bandit_learner_maintenance_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Compaction keeps failing. /policy/history gives the cause in maintenance.last_error.

      - alert: LearnerMaintenanceStalled
        # Widen the range if BANDIT_HISTORY_MAINTENANCE_INTERVAL_S is above ten minutes.
        expr: increase(bandit_learner_maintenance_runs_total[10m]) == 0 and bandit_learner_writer == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No maintenance run has ended for 15 minutes. Read the learner's log.

  - name: pointsman-events
    rules:
      - alert: LearnerClockInDoubt
        expr: bandit_learner_clock_uncertainty_seconds > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The learner's wall clock has stepped. Check the machine's time service.

      - alert: LearnerEventsTooOld
        expr: sum without (kind, reason) (increase(bandit_learner_refused_total{reason="outside_history_window"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Events arrive after leaving the window (410). Check the gateways' clocks, and that they send milliseconds.

      - alert: LearnerEventsFromTheFuture
        expr: sum without (kind, reason) (increase(bandit_learner_refused_total{reason="decision_time_in_future"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Events are dated ahead of the learner's clock. Compare it with the gateways'.

      - alert: LearnerEventsConflict
        expr: sum without (kind) (increase(bandit_learner_refused_total{reason=~"conflict|.*_mismatch"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A sender changes events between retries, or mixes recipes or semantics under one key.

  - name: pointsman-arms
    rules:
      - alert: LearnerArmFell
        # A fall in a family, or in an arm that is not among the busiest, has no labels to name it.
        expr: |
          bandit_learner_arm_fall_age_seconds < 900
            or on (job, instance) increase(bandit_learner_falls_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An arm's rewards or ratings fell, and traffic is moving off it. `learner status` says which, and by how much.

      - alert: LearnerKeyWaitingForRatings
        expr: |
          bandit_learner_key_guarded_share >= 0.2
            and ignoring (arm) increase(bandit_learner_arm_requests_total[1h]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A key's choice among models still goes by their weights. Send ratings, or state each arm's quality with `learner seed`.

  - name: pointsman-gateway
    rules:
      - alert: GatewaySidecarDown
        # Under another job's name, a target is known for a sidecar by what it has published.
        expr: |
          up{job="pointsman-sidecar"} == 0
            or (up == 0 and on (job, instance) last_over_time(gateway_bandit_params_age_seconds[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A sidecar does not answer, or refuses Prometheus's token. Without it, its gateway routes by old rankings, and reports nothing.

      - alert: GatewayDroppingRewards
        expr: increase(gateway_bandit_rewards_dropped[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A gateway gave up on rewards; the reason label says why.

      - alert: GatewayRewardsSetAside
        expr: gateway_bandit_rewards_set_aside > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some rewards cannot be delivered, and will be dropped at the retry horizon. Check the clocks and the gateway's log.

      - alert: GatewayParametersStale
        expr: gateway_bandit_params_age_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A gateway routes by old parameters. Check its way to the learner, and its token.

      - alert: GatewayWindowShort
        expr: |
          gateway_bandit_learner_history_window_short == 1
            or increase(gateway_bandit_feedback_horizon_beyond_window[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gateway takes ratings for longer than the learner allows. Raise the learner's envelope TTL and window.
