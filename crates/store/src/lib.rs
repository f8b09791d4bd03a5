//! The pointsman learner's durable store.
