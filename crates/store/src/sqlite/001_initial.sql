CREATE TABLE schema_meta (
    key TEXT PRIMARY KEY,
    value NUMERIC NOT NULL
) WITHOUT ROWID;

-- One row. Each commit checks and replaces it.
CREATE TABLE writer (
    token INTEGER NOT NULL,
    commits INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    ts1_events INTEGER NOT NULL,
    ts2_events INTEGER NOT NULL,
    last_arm_id INTEGER NOT NULL
);

CREATE TABLE key_states (
    key TEXT PRIMARY KEY,
    state BLOB NOT NULL
);

CREATE TABLE reward_events (
    row_id INTEGER PRIMARY KEY, -- ts2: (decision_at_ms / 64000) * 2^30 + a counter; ts1: negative
    id TEXT NOT NULL,           -- the decision_id, or for ts1 the event_id
    decision_at_ms INTEGER,     -- NULL for ts1
    marks INTEGER NOT NULL,     -- marks % 4 - 1 sums to the ratings that await a completion; the rest is for loading
    record BLOB NOT NULL
);

INSERT INTO writer VALUES (0, 0, 0, 0, 0, 0);
INSERT INTO schema_meta VALUES ('min_reader_version', 1);
