-- A copy of the counters and a summary of the other tables, under a checksum.
ALTER TABLE writer ADD COLUMN seal TEXT NOT NULL DEFAULT '';

-- Events and keys are packed in a new way, which a reader of format 1 cannot follow.
UPDATE schema_meta SET value = 2 WHERE key = 'min_reader_version';

-- One row for each commit, with the parts of the keys that it changed, until they are folded into key_states.
CREATE TABLE key_journal (
    row_id INTEGER PRIMARY KEY,
    patches BLOB NOT NULL
);

-- The sums of usage, in pages. A row with a negative id lists the pages of one run, with their checksums.
CREATE TABLE usage_pages (
    row_id INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
);
