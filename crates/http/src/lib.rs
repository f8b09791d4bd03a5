//! The pointsman learner's HTTP surface.
