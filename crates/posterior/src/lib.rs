//! Beta posteriors for Thompson sampling that age, notice changes and take revisable ratings.
