//! The comparison in words, for every place that shows it.

use pointsman_protocol::{Choice, ComparedFigure, Comparison, UsageRow, Verdict};

/// How to speak of one figure.
struct Wording {
    /// Completes "Too few … to tell".
    values: &'static str,
    /// The words around the size of a difference: the verb before it, and after it the direction, lower and
    /// then higher.
    verb: &'static str,
    directions: [&'static str; 2],
    no_difference: &'static str,
    /// Whether a difference is in percentage points, and not relative to the control group's figure.
    is_in_points: bool,
}

const WORDINGS: [Wording; 4] = [
    Wording {
        values: "costs",
        verb: "cost",
        directions: ["less", "more"],
        no_difference: "showed no clear difference in cost",
        is_in_points: false,
    },
    Wording {
        values: "ratings",
        verb: "was rated",
        directions: ["lower", "higher"],
        no_difference: "was rated no differently",
        is_in_points: true,
    },
    Wording {
        values: "latencies",
        verb: "took",
        directions: ["less time", "more time"],
        no_difference: "showed no clear difference in latency",
        is_in_points: false,
    },
    Wording {
        values: "attempts",
        verb: "failed",
        directions: ["less often", "more often"],
        no_difference: "showed no clear difference in failures",
        is_in_points: true,
    },
];

pub(crate) fn summary(comparison: Option<&Comparison>, rows: &[UsageRow]) -> String {
    let Some(Comparison { cost_usd, latency_ms, failure_rate, rating }) = comparison else {
        return why_no_comparison(rows).into();
    };
    let figures = [cost_usd, rating, latency_ms, failure_rate].into_iter().zip(&WORDINGS);
    let (untold, told): (Vec<_>, Vec<_>) =
        figures.partition(|(figure, _)| figure.verdict == Verdict::TooFewToTell);
    if told.is_empty() {
        let (learned, control) = (failure_rate.learned_count, failure_rate.control_count);
        return format!(
            "There are too few to tell yet: {learned} learned and {control} control attempts can be compared."
        );
    }
    let mut sentences = Vec::new();
    for (subject, pair) in ["Learned routing", "It"].into_iter().zip(told.chunks(2)) {
        let clauses = Vec::from_iter(pair.iter().map(|(figure, wording)| clause(figure, wording)));
        sentences.push(format!("{subject} {}.", clauses.join(" and ")));
    }
    if !untold.is_empty() {
        let values = Vec::from_iter(untold.iter().map(|(_, wording)| wording.values));
        sentences.push(format!("The {} are too few to tell.", values.join(" and the ")));
    }
    if told.iter().any(|(figure, _)| !figure.allows_for_sessions) {
        sentences.push("Over so short a time, sessions can make these ranges too narrow.".into());
    }
    sentences.join(" ")
}

fn why_no_comparison(rows: &[UsageRow]) -> &'static str {
    let has = |choices: &[Choice]| rows.iter().any(|row| choices.contains(&row.choice));
    if rows.is_empty() {
        "Nothing was served in this time."
    } else if !has(&[Choice::Control]) {
        "There is no control group to compare with; `learner set --control-share 0.05` starts one."
    } else if !has(&[Choice::Learned, Choice::Guarded]) {
        "Every decision was left to the baseline, so there is no learned routing to compare."
    } else {
        "There are too few to tell yet: no key had both learned and control decisions in the same step."
    }
}

fn clause(figure: &ComparedFigure, wording: &Wording) -> String {
    let difference = figure.learned.zip(figure.control).map(|(learned, control)| learned - control);
    let (estimate, unit) = if wording.is_in_points {
        (difference.zip(figure.difference), " points")
    } else {
        (figure.relative.zip(figure.relative_interval), "%")
    };
    let Wording { verb, directions, no_difference, .. } = wording;
    let direction = directions[usize::from(figure.verdict == Verdict::Higher)];
    // There is no relative difference if the control group's figure may be 0.
    let Some((size, [low, high])) = estimate else {
        let is_different = figure.verdict != Verdict::NoClearDifference;
        return if is_different { format!("{verb} {direction}") } else { (*no_difference).into() };
    };
    let decimals = decimals_for(100.0 * (high - low), 100.0 * low.abs().max(high.abs()));
    let number = |share: f64| format!("{:.decimals$}", 100.0 * share.abs());
    let signed = |share: f64| format!("{}{}", if share < 0.0 { '−' } else { '+' }, number(share));
    let [near, far] = match figure.verdict {
        Verdict::Lower => [high, low],
        Verdict::Higher => [low, high],
        _ => return format!("{no_difference} ({} to {}{unit})", signed(low), signed(high)),
    };
    format!("{verb} {}{unit} {direction} ({} to {})", number(size), number(near), number(far))
}

/// How many decimals show an interval's width, unless the width is negligible beside its size.
fn decimals_for(width: f64, size: f64) -> usize {
    [3.0, 0.3].into_iter().filter(|&least| width.max(size / 4.0) < least).count()
}
