-- The tables stay as they are. Events and keys are packed in a new way, which a reader of format 1 cannot follow.
UPDATE schema_meta SET value = 2 WHERE key = 'min_reader_version';
