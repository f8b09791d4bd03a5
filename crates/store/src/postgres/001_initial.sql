CREATE TABLE schema_meta (
    key text PRIMARY KEY,
    value text NOT NULL
);

-- One row. Each commit checks and replaces it.
CREATE TABLE writer (
    token bigint NOT NULL,
    commits bigint NOT NULL,
    sequence bigint NOT NULL,
    ts1_events bigint NOT NULL,
    ts2_events bigint NOT NULL,
    last_arm_id bigint NOT NULL
) WITH (fillfactor = 10);

-- Rewritten at every commit: leave room for that within the page, and spend no time compressing.
CREATE TABLE key_states (
    key text COLLATE "C" PRIMARY KEY,
    state bytea NOT NULL
) WITH (fillfactor = 25, toast_tuple_target = 8160);
ALTER TABLE key_states ALTER state SET STORAGE EXTERNAL;

CREATE TABLE reward_events (
    row_id bigint PRIMARY KEY, -- ts2: (decision_at_ms / 64000) * 2^30 + a counter; ts1: negative
    decision_at_ms bigint,     -- NULL for ts1
    marks bigint NOT NULL,     -- marks % 4 - 1 sums to the ratings that await a completion; the rest is for loading
    id text NOT NULL,          -- the decision_id, or for ts1 the event_id
    record bytea NOT NULL
) WITH (vacuum_truncate = false); -- Truncating takes a lock that would stall the writer.

INSERT INTO writer VALUES (0, 0, 0, 0, 0, 0);
INSERT INTO schema_meta VALUES ('min_reader_version', '1');
