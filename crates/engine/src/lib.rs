//! The pointsman learner's writer task: group commit, maintenance and published state.
