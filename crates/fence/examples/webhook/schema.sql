-- One row, with the watermark as JSON.
CREATE TABLE IF NOT EXISTS fence (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), watermark TEXT NOT NULL);

-- The time is part of the key: an id may be used again while its expired row waits for compaction, and only
-- compaction may remove that row.
CREATE TABLE IF NOT EXISTS deliveries (
    id TEXT NOT NULL,
    time_ms BIGINT NOT NULL,
    payload BYTEA NOT NULL,
    balance_after BIGINT NOT NULL,
    PRIMARY KEY (id, time_ms)
);
CREATE INDEX IF NOT EXISTS deliveries_by_time ON deliveries (time_ms);

-- The application's own data.
CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, balance BIGINT NOT NULL);
