//! What evaluation tools call their columns.

use super::cells::words;

const MODELS: &[&str] = &["model", "model name", "model id", "llm", "arm"];
/// These name the model only where nothing else does.
const PROVIDERS: &[&str] = &["provider", "provider id", "provider label", "deployment", "system", "engine"];
const CONTEXTS: &[&str] = &[
    "context",
    "eval name",
    "category",
    "subject",
    "task",
    "task name",
    "task type",
    "topic",
    "domain",
    "dataset",
    "benchmark",
    "subset",
    "use case",
];
const IDS: &[&str] = &[
    "",
    "item",
    "unnamed 0",
    "row",
    "n",
    "no",
    "nr",
    "qid",
    "sample",
    "example",
    "case",
    "test",
    "test case",
    "turn",
    "epoch",
    "repeat",
    "trial",
];
const ID_ENDINGS: &[&str] = &["id", "idx", "index", "uuid", "number"];
const PROMPTS: &[&str] = &["prompt", "question", "input", "query", "instruction"];
const RESULTS: &[&str] = &[
    "score",
    "result",
    "correct",
    "correctness",
    "pass",
    "passed",
    "success",
    "accuracy",
    "acc",
    "rating",
    "grade",
    "reward",
    "quality",
    "match",
];
const COSTS: &[&str] = &["cost", "costs", "price", "usd", "spend"];
const LATENCIES: &[&str] = &["latency", "duration", "elapsed", "ttft", "ms", "seconds"];
const TIMES: &[&str] = &["response time", "time s", "time sec"];
/// The last words of columns that may hold numbers, but no results.
const OTHER_ENDINGS: &[&str] = &[
    "tokens",
    "temperature",
    "seed",
    "length",
    "timestamp",
    "tstamp",
    "date",
    "time",
    "response",
    "output",
    "answer",
    "label",
    "target",
    "gold",
    "expected",
    "difficulty",
    "weight",
    "average",
    "mean",
    "total",
    "oracle",
    "count",
    "reviewed",
    "verified",
    "flagged",
];
/// The first words of columns that say yes or no of a prompt.
const FLAG_STARTS: &[&str] = &["is", "has", "was"];
const TOKEN_AMOUNTS: &[&str] = &["1m", "1k", "million", "thousand", "mtok"];

/// A cost or a latency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    Cost,
    Latency,
}

/// A column's name, taken apart.
pub(super) struct Heading(Vec<String>);

impl Heading {
    pub fn of(name: &str) -> Self {
        Self(words(name))
    }

    pub fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.0.join(" ").as_str())
    }

    fn has(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    fn ends_in(&self, words: &[&str]) -> bool {
        self.0.last().is_some_and(|word| words.contains(&word.as_str()))
    }

    pub fn is_model(&self) -> bool {
        self.is(MODELS)
    }

    pub fn is_provider(&self) -> bool {
        self.is(PROVIDERS)
    }

    pub fn is_context(&self) -> bool {
        self.is(CONTEXTS) || (self.0.first().is_some_and(|word| word == "metadata") && self.ends_in(CONTEXTS))
    }

    pub fn is_id(&self) -> bool {
        (self.is(IDS) || self.ends_in(ID_ENDINGS)) && !self.is_model() && !self.is_provider()
    }

    pub fn is_prompt(&self) -> bool {
        self.is(PROMPTS)
    }

    pub fn is_result(&self) -> bool {
        self.has(RESULTS) && self.measure().is_none()
    }

    /// Whether it names a result and no model, as in a table with a row for each prompt and model.
    pub fn is_bare_result(&self) -> bool {
        self.is(RESULTS) || self.is(&["is correct", "exact match"])
    }

    pub fn is_no_result(&self) -> bool {
        let is_flag =
            self.0.first().is_some_and(|word| FLAG_STARTS.contains(&word.as_str())) && !self.has(RESULTS);
        self.ends_in(OTHER_ENDINGS) || self.is_prompt() || is_flag
    }

    /// Whether it is a price for some number of tokens, which says nothing of what one call cost.
    pub fn is_token_price(&self) -> bool {
        self.has(&["per"]) && (self.has(TOKEN_AMOUNTS) || self.has(&["token", "tokens"]))
    }

    pub fn measure(&self) -> Option<Measure> {
        let is_time = self.0.windows(2).any(|pair| TIMES.contains(&pair.join(" ").as_str()));
        let latency = (is_time || self.has(LATENCIES)).then_some(Measure::Latency);
        self.has(COSTS).then_some(Measure::Cost).or(latency).filter(|_| !self.has(&["timestamp", "at"]))
    }

    /// The dollars or the milliseconds in its unit, if that is known.
    pub fn unit(&self, measure: Measure) -> Option<f64> {
        match measure {
            Measure::Cost => Some(if self.has(&["cents"]) { 0.01 } else { 1.0 }),
            Measure::Latency if self.has(&["ms", "millis", "milliseconds"]) => Some(1.0),
            Measure::Latency => self.has(&["s", "sec", "secs", "seconds"]).then_some(1_000.0),
        }
    }

    /// What is left of it without the name of a model at its start or its end.
    pub fn without(&self, model: &str) -> Option<Self> {
        let model = words(model);
        self.0.strip_prefix(&model[..]).or(self.0.strip_suffix(&model[..])).map(|rest| Self(rest.into()))
    }

    /// Whether it names a measure and nothing else.
    pub fn is_bare_measure(&self) -> bool {
        let fillers = ["total", "avg", "mean", "in", "s", "sec", "time", "response", "cents"];
        self.0
            .iter()
            .all(|word| [COSTS, LATENCIES, &fillers].iter().any(|known| known.contains(&word.as_str())))
    }
}

/// The model of a column of results, such as `small`, `small_score` or `scores.small`.
pub(super) fn model_of(name: &str) -> &str {
    let is_result =
        |word: &str| [RESULTS, &["scores", "results"]].concat().contains(&word.to_lowercase().as_str());
    let separators = ['|', '_', '.', ' ', '/', ':'];
    let before = name.rsplit_once(separators).filter(|(_, word)| is_result(word)).map(|(model, _)| model);
    let after = name.split_once(separators).filter(|(word, _)| is_result(word)).map(|(_, model)| model);
    before
        .or(after)
        .map(|model| model.trim_matches(separators))
        .filter(|model| !model.is_empty())
        .unwrap_or(name)
}
