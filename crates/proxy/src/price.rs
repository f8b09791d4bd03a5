//! What an answer cost, from the tokens that its upstream counted.

use serde::Deserialize;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "prices, such as { input = 0.15, output = 0.60 }")]
pub struct Price {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Usage {
    prompt_tokens: u64,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
    /// DeepSeek's name for the cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

impl Price {
    fn rates(&self) -> [f64; 3] {
        [self.input, self.cached_input.unwrap_or(self.input), self.output]
    }

    pub fn is_valid(&self) -> bool {
        self.rates().iter().all(|rate| (0.0..=1e9).contains(rate))
    }

    pub fn is_free(&self) -> bool {
        self.rates() == [0.0; 3]
    }

    /// `None` if it is unknown.
    pub fn cost_usd(&self, usage: Option<Usage>) -> Option<f64> {
        if self.is_free() {
            return Some(0.0);
        }
        // Servers that do not count tokens send zeros, which must not make the arm look free.
        let usage = usage.filter(|usage| usage.prompt_tokens > 0)?;
        let cached = usage.prompt_tokens_details.and_then(|details| details.cached_tokens);
        let cached = cached.or(usage.prompt_cache_hit_tokens).unwrap_or(0).min(usage.prompt_tokens);
        // Some providers bill for reasoning that only the total counts.
        let beyond_prompt = usage.total_tokens.map(|total| total.saturating_sub(usage.prompt_tokens));
        let tokens = [usage.prompt_tokens - cached, cached, usage.completion_tokens.max(beyond_prompt)?];
        Some(tokens.iter().zip(self.rates()).map(|(&count, rate)| count as f64 * rate).sum::<f64>() / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_counting_is_priced() {
        let price = Price { input: 2e6, cached_input: Some(1e6), output: 10e6 };
        for (usage, expected) in [
            (r#"{"prompt_tokens":10,"completion_tokens":1,"prompt_tokens_details":null}"#, Some(30.0)),
            (r#"{"prompt_tokens":10,"completion_tokens":1,"prompt_cache_hit_tokens":4}"#, Some(26.0)),
            (r#"{"prompt_tokens":10,"completion_tokens":1,"prompt_cache_hit_tokens":99}"#, Some(20.0)),
            (r#"{"prompt_tokens":10,"completion_tokens":1,"total_tokens":15}"#, Some(70.0)),
            (r#"{"prompt_tokens":10}"#, None),
            (r#"{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}"#, None),
        ] {
            assert_eq!(price.cost_usd(serde_json::from_str(usage).ok()), expected, "{usage}");
        }
        assert_eq!(Price { input: 0.0, cached_input: None, output: 0.0 }.cost_usd(None), Some(0.0));
    }
}
