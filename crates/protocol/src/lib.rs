//! The pointsman learner's wire types and their validation.
