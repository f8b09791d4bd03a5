// The parts of the learner's answers that the dashboard reads. `/openapi.json` describes them in full.

export interface ArmParameters {
  alpha: number;
  beta: number;
  pulls: number;
  rating_mass: number;
  epoch: number;
}

export interface ArmReport {
  mean: number;
  interval: [number, number];
  recent_share: number;
  reward: number | null;
  failure_rate: number | null;
  rating: number | null;
  latency_ms: number | null;
  cost_usd: number | null;
  last_seen_ms: number | null;
}

export interface Key<Arm> {
  semantics: string;
  composition: string;
  arms: Record<string, Arm>;
}

export interface KeyParameters extends Key<ArmParameters> {
  quality_evidence: number;
}

export interface KeyReport extends Key<ArmReport> {
  guarded_share: number;
}

export interface Parameters {
  sequence: number;
  keys: Record<string, KeyParameters>;
  controls: Control[];
  history: History;
}

export interface Control {
  key?: string;
  arm?: string;
  field: string;
  value: number | boolean;
  lapses_at_ms?: number;
}

export interface SetDone {
  known: boolean;
  set: Control[];
}

export interface Overview {
  total_keys: number;
  total_arms: number;
  arm_limit: number;
  matching_keys: number;
  keys: KeySummary[];
  families: FamilySummary[];
  changed_keys: number;
  changes: Change[];
  waiting_keys: number;
  waiting: KeySummary[];
}

export interface KeySummary {
  key: string;
  arms: number;
  pulls: number;
  guarded_share: number;
  last_change: Change | null;
}

export interface FamilySummary {
  key: string;
  keys: number;
  pulls: number;
}

export interface Usage {
  from_ms: number;
  to_ms: number;
  kept_from_ms: number | null;
  rows: UsageRow[];
  arms: ArmUsage[];
  total: UsageFigures;
  comparison: Comparison | null;
  summary: string;
}

export interface UsageFigures {
  completions: number;
  failures: number;
  cost_usd: number;
  priced_completions: number;
  timed_completions: number;
  latency_p50_ms: number | null;
  latency_p95_ms: number | null;
  ratings: number;
  mean_rating: number | null;
}

export interface ArmUsage extends UsageFigures {
  arm: string | null;
}

export interface UsageRow extends ArmUsage {
  at_ms: number;
}

export type Comparison = Record<"cost_usd" | "latency_ms" | "failure_rate" | "rating", ComparedFigure>;

export interface ComparedFigure {
  learned: number | null;
  control: number | null;
  difference: [number, number] | null;
  relative_interval: [number, number] | null;
  verdict: "no_clear_difference" | "lower" | "higher" | "too_few_to_tell";
  learned_count: number;
  control_count: number;
}

export interface Report {
  keys: Record<string, KeyReport>;
  changes: Change[];
}

export interface Change {
  key: string;
  arm: string;
  track: "reward" | "rating" | "latency" | "cost";
  from: number | null;
  to: number | null;
  at_ms: number;
  sequence: number;
}

export interface History {
  window_ms: number;
  skew_ms: number;
  envelope_ttl_ms: number;
  retry_horizon_ms: number;
  watermark_ms: number;
  ts2_events: number;
  ts2_future_events: number;
  ts2_expired_events: number;
  damaged_events: number;
  ts2_limit: number;
  utilization: number;
  ts1_events: number;
  ts1_limit: number;
  maintenance: {
    runs: number;
    compacted_events: number;
    inline_compacted_events: number;
    expired_pending_ratings: number;
    last_run_ms: number | null;
    last_error: string | null;
    max_lock_ms: number;
  };
  refused: Record<string, Record<string, number>>;
  last_refused_ms: Record<string, number>;
  clock: { now_ms: number; uncertainty_ms: number };
  storage_bytes: { database: number; wal: number; total: number };
}

export interface Decision {
  decision_id: string;
  decision_at_ms: number;
  key: string;
  events: DecisionEvent[];
}

export interface DecisionEvent {
  kind: "completion" | "failed_attempt" | "rating";
  outcome: "applied" | "pending" | "superseded" | "stale";
  counts: boolean;
  arm: string | null;
  reward?: number;
  latency_ms?: number;
  cost_usd?: number;
  attempt?: number;
  revision?: number;
  rating: number | null;
  choice?: string;
}
