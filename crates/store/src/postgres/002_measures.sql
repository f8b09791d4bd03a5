-- Without this, a publication of all tables would refuse every commit.
ALTER TABLE writer REPLICA IDENTITY FULL;

-- A copy of the counters and a summary of the other tables, under a checksum.
ALTER TABLE writer ADD COLUMN seal text NOT NULL DEFAULT '';

-- Events and keys are packed in a new way, which a reader of format 1 cannot follow.
UPDATE schema_meta SET value = '2' WHERE key = 'min_reader_version';

-- One row for each commit, with the parts of the keys that it changed, until they are folded into key_states.
CREATE TABLE key_journal (
    row_id bigint PRIMARY KEY,
    patches bytea NOT NULL
) WITH (toast_tuple_target = 8160, vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE key_journal ALTER patches SET STORAGE EXTERNAL;

-- Its rows are no longer rewritten at every commit.
ALTER TABLE key_states RESET (fillfactor);

-- The sums of usage, in pages. A row with a negative id lists the pages of one run, with their checksums.
CREATE TABLE usage_pages (
    row_id bigint PRIMARY KEY,
    bytes bytea NOT NULL
) WITH (toast_tuple_target = 8160, vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE usage_pages ALTER bytes SET STORAGE EXTERNAL;
