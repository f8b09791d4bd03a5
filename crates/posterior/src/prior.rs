//! What an operator believes of an arm before it is tried.

/// A warm start: `alpha − 1` wins and `beta − 1` losses, which age like any other evidence.
///
/// ```
/// # use pointsman_posterior::Prior;
/// assert!(Prior::new(90.0, 10.0).is_ok());
/// let error = Prior::new(90.0, 0.5).unwrap_err();
/// assert_eq!(error.to_string(), "the prior's beta must be from 1 to 10000, not 0.5");
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior {
    pub(crate) wins: f64,
    pub(crate) losses: f64,
}

/// A shape outside the range that [`Prior::new`] accepts.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the prior's {name} must be from 1 to {max}, not {value}", max = Prior::MAX)]
pub struct InvalidPrior {
    /// `alpha` or `beta`.
    pub name: &'static str,
    /// What was given for it.
    pub value: f64,
}

impl Prior {
    /// The largest `alpha` or `beta`.
    pub const MAX: f64 = 10_000.0;

    /// The belief Beta(`alpha`, `beta`).
    ///
    /// # Errors
    ///
    /// If either is not a number from 1 to [`Prior::MAX`].
    pub fn new(alpha: f64, beta: f64) -> Result<Self, InvalidPrior> {
        let count = |name, value: f64| {
            (1.0..=Self::MAX).contains(&value).then_some(value - 1.0).ok_or(InvalidPrior { name, value })
        };
        Ok(Self { wins: count("alpha", alpha)?, losses: count("beta", beta)? })
    }
}
