use std::io;

/// Why a measurement could not be made, or cannot be trusted.
#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    /// A file, process or socket failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// An answer could not be read.
    #[error("the learner's answer cannot be read")]
    Json(#[from] serde_json::Error),
    /// The learner did not start, or refused a request.
    #[error("the scratch learner failed: {0}")]
    Learner(String),
    /// Something was lost or counted twice.
    #[error("the counts came out wrong: {0}")]
    Miscount(String),
}
