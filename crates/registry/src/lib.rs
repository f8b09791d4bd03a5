//! The pointsman learner's history rules, as a synchronous state machine.
