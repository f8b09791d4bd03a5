//! The qualities that a table states, for a key and for each context under it.

use pointsman_posterior::StatedQuality;

use crate::Table;
use crate::table::Prompt;

/// By default, a context with fewer prompts than this goes by the whole table's figures.
pub const LEAST_PROMPTS_OF_A_CONTEXT: usize = 5;
/// The greatest `quality_count` that the learner takes.
const MAX_COUNT: f64 = 10_000.0;
/// A context's figures are shrunk toward the whole table's, which count as at least this many prompts. So a
/// few lucky prompts never give a quality of 0 or 1.
const LEAST_LOAN: f64 = 2.0;
/// The whole table counts as at most this many, since a small table may simply fail to show that its contexts
/// differ.
const GREATEST_LOAN: f64 = 200.0;

/// What to state of each of a table's models.
#[derive(Clone, Debug, PartialEq)]
pub struct Seeds {
    /// The qualities over the whole table, for the parent key.
    pub whole: Seed,
    /// For each of the table's contexts; `None` where it goes by the key's.
    pub contexts: Vec<Option<Seed>>,
}

/// What to state for one key.
#[derive(Clone, Debug, PartialEq)]
pub struct Seed {
    /// How many of the table's prompts belong to this key.
    pub prompts: usize,
    /// How many ratings each quality is worth.
    pub count: f64,
    /// Each model's quality from 0 to 1, in the order of [`Table::models`].
    pub qualities: Vec<f64>,
}

impl Seeds {
    /// A context's figures are drawn towards the whole table's, the more so the less that contexts are seen to differ.
    /// One with fewer than `least_prompts` gets none.
    pub fn of(table: &Table, least_prompts: usize) -> Self {
        Self::from_prompts(table, &Vec::from_iter(&table.prompts), least_prompts)
    }

    pub(crate) fn from_prompts(table: &Table, prompts: &[&Prompt], least_prompts: usize) -> Self {
        let (models, all) = (0..table.models.len(), prompts.len() as f64);
        let mut groups = vec![Vec::new(); table.contexts.len()];
        prompts.iter().for_each(|&prompt| groups[prompt.context].push(prompt));
        // Estimate a context's overall ease apart from each model's edge in it. Ease shows with fewer
        // prompts, but only an edge moves traffic.
        let ease = |prompt: &Prompt| mean(prompt.answers.iter().map(|answer| answer.result));
        let eases = Spread::of(&groups, ease);
        let edge = |model: usize| Spread::of(&groups, |prompt| prompt.answers[model].result - ease(prompt));
        let edges = Vec::from_iter(models.clone().map(edge));
        let (ease_loan, edge_loan) = (loan(std::slice::from_ref(&eases)), loan(&edges));
        let overall = models.map(|model| mean(prompts.iter().map(|prompt| prompt.answers[model].result)));
        let overall = Vec::from_iter(overall);

        let contexts = groups.iter().enumerate().map(|(context, group)| {
            let (own, has_name) = (group.len() as f64, !table.contexts[context].is_empty());
            (has_name && group.len() >= least_prompts.max(1)).then(|| {
                let shift = |spread: &Spread, loan: f64| spread.deviations[context] * own / (own + loan);
                let qualities = overall.iter().zip(&edges);
                let qualities = qualities
                    .map(|(overall, edges)| overall + shift(&eases, ease_loan) + shift(edges, edge_loan));
                // The other prompts are worth no more than the loan, and no more than their number.
                let borrowed = (ease_loan.min(edge_loan).recip() + (all - own).recip()).recip();
                Seed::new(group.len(), own + borrowed, qualities)
            })
        });
        Self { contexts: contexts.collect(), whole: Seed::new(prompts.len(), all, overall.iter().copied()) }
    }

    /// What holds in each context.
    pub(crate) fn stated(&self) -> Vec<Vec<StatedQuality>> {
        let of = |seed: &Seed| {
            seed.qualities.iter().map(|&rating| StatedQuality { rating, count: seed.count }).collect()
        };
        self.contexts.iter().map(|seed| of(seed.as_ref().unwrap_or(&self.whole))).collect()
    }

    /// As wrong as they can be: in each key, the best model has the worst one's quality, and so on.
    pub(crate) fn reversed(mut self) -> Self {
        for Seed { qualities, .. } in self.contexts.iter_mut().flatten().chain([&mut self.whole]) {
            let mut order = Vec::from_iter(0..qualities.len());
            order.sort_by(|&one, &other| qualities[one].total_cmp(&qualities[other]));
            (0..order.len() / 2).for_each(|rank| qualities.swap(order[rank], order[order.len() - 1 - rank]));
        }
        self
    }
}

impl Seed {
    fn new(prompts: usize, count: f64, qualities: impl Iterator<Item = f64>) -> Self {
        let qualities = qualities.map(|quality| (quality.clamp(0.0, 1.0) * 1e3).round() / 1e3).collect();
        Self { prompts, count: count.floor().min(MAX_COUNT), qualities }
    }
}

/// How one value of a prompt varies within contexts and between them, by a one-way analysis of variance.
struct Spread {
    /// Each context's mean, less the overall one.
    deviations: Vec<f64>,
    within: f64,
    /// The variance of the contexts' true means. Chance can put this estimate below 0.
    between: f64,
}

impl Spread {
    fn of(groups: &[Vec<&Prompt>], value: impl Fn(&Prompt) -> f64) -> Self {
        let overall = mean(groups.iter().flatten().map(|prompt| value(prompt)));
        let mut deviations = vec![0.0; groups.len()];
        let [mut all, mut contexts, mut squared_sizes, mut within, mut between] = [0.0; 5];
        for (group, deviation) in groups.iter().zip(&mut deviations).filter(|(group, _)| !group.is_empty()) {
            let (size, own) = (group.len() as f64, mean(group.iter().map(|prompt| value(prompt))));
            *deviation = own - overall;
            (all, contexts, squared_sizes) = (all + size, contexts + 1.0, squared_sizes + size * size);
            within += group.iter().map(|prompt| (value(prompt) - own).powi(2)).sum::<f64>();
            between += size * (own - overall).powi(2);
        }
        let within = within / (all - contexts);
        Self {
            deviations,
            within,
            between: (between - (contexts - 1.0) * within) / (all - squared_sizes / all),
        }
    }
}

/// How many of a context's own prompts the overall mean is worth there.
fn loan(spreads: &[Spread]) -> f64 {
    let between = mean(spreads.iter().map(|spread| spread.between));
    let within = mean(spreads.iter().map(|spread| spread.within));
    // With one context, or one prompt in each, the variances are NaN.
    if between > 0.0 && between.is_finite() {
        (within / between).clamp(LEAST_LOAN, GREATEST_LOAN)
    } else {
        GREATEST_LOAN
    }
}

pub(crate) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
