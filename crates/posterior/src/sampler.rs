//! Thompson draws from published parameters.

use rand::Rng;
use rand_distr::{Distribution, Gamma};

/// Draws from one arm's Beta distribution. Build it when the parameters change, and reuse it.
///
/// ```
/// # use pointsman_posterior::Sampler;
/// # use rand::SeedableRng;
/// let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
/// let draw = Sampler::new(9_000.0, 1_000.0).sample(&mut rng);
/// assert!((draw - 0.9).abs() < 0.02);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    wins: Gamma<f64>,
    losses: Gamma<f64>,
}

impl Sampler {
    /// A sampler of Beta(`alpha`, `beta`).
    ///
    /// Parameters come over the network and routing must go on, so if either is not a finite
    /// positive number this is the [default](Sampler::default) instead.
    pub fn new(alpha: f64, beta: f64) -> Self {
        let gamma = |shape: f64| Gamma::new(shape, 1.0).ok().filter(|_| shape.is_finite());
        gamma(alpha).zip(gamma(beta)).map_or_else(Self::default, |(wins, losses)| Self { wins, losses })
    }

    /// One draw, from 0 to 1 and never NaN.
    pub fn sample(&self, rng: &mut (impl Rng + ?Sized)) -> f64 {
        let wins = self.wins.sample(rng);
        wins / (wins + self.losses.sample(rng)).max(f64::MIN_POSITIVE)
    }
}

/// The uniform prior, for an arm of which nothing is known.
impl Default for Sampler {
    fn default() -> Self {
        Self::new(1.0, 1.0)
    }
}
