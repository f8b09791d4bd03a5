//! What `learner status` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{DecimalBytes, HumanCount, HumanDuration};
use pointsman_protocol::{
    ArmParameters, ArmReport, Change, Control, Controls, History, KeyReport, Parameters, Report, Semantics,
    Track, WAITING_GUARDED_SHARE, callers_key, is_in_family,
};
use serde::Serialize;

const CHANGES_LISTED: usize = 5;
const COLUMNS: [&str; 12] = [
    "KEY",
    "ARM",
    "SHARE",
    "SCORE",
    "P(BEST)",
    "FAILURES",
    "REWARD",
    "LATENCY",
    "COST",
    "RATING",
    "PULLS",
    "LAST SEEN",
];

/// The parameters and the report, joined arm by arm.
#[derive(Serialize)]
pub struct StatusView {
    sequence: u64,
    keys: BTreeMap<String, Key>,
    controls: Controls,
    changes: Vec<Change>,
    history: History,
    #[serde(skip)]
    total_keys: usize,
    /// How many matching keys are beyond the limit.
    keys_left_out: usize,
}

#[derive(Serialize)]
struct Key {
    semantics: Semantics,
    composition: String,
    quality_evidence: f64,
    guarded_share: f64,
    arms: BTreeMap<String, Arm>,
}

#[derive(Serialize)]
struct Arm {
    /// Without its latency, since `estimate` has a field of the same name.
    #[serde(flatten)]
    held: ArmParameters,
    #[serde(flatten)]
    estimate: ArmReport,
}

impl StatusView {
    /// Keeps the keys and arms that are in both.
    pub fn new(Parameters { sequence, keys, history, controls, .. }: Parameters, report: Report) -> Self {
        let total_keys = keys.len();
        let keys = keys.into_iter().filter_map(|(name, key)| {
            let &KeyReport { arms: ref estimates, guarded_share, .. } = report.keys.get(&name)?;
            let join = |(name, held)| {
                Some((
                    estimates.get(&name).map(|&estimate| Arm {
                        held: ArmParameters { latency_ms: None, ..held },
                        estimate,
                    })?,
                    name,
                ))
            };
            let arms = key.arms.into_iter().filter_map(join).map(|(arm, name)| (name, arm)).collect();
            Some((
                name,
                Key {
                    semantics: key.semantics,
                    composition: key.composition,
                    quality_evidence: key.quality_evidence,
                    guarded_share,
                    arms,
                },
            ))
        });
        Self {
            sequence,
            keys: keys.collect(),
            controls,
            changes: report.changes,
            history,
            total_keys,
            keys_left_out: 0,
        }
    }

    /// Notes that the view holds only some of the learner's `total_keys`.
    pub fn part_of(self, total_keys: usize, keys_left_out: usize) -> Self {
        Self { total_keys, keys_left_out, ..self }
    }

    pub fn text(&self) -> String {
        Vec::from_iter([Some(self.arms()), self.controls(), Some(self.facts())].into_iter().flatten())
            .join("\n\n")
    }

    fn controls(&self) -> Option<String> {
        let row = |control: &Control| {
            let lapse = |at_ms: u64| {
                let seconds = at_ms.saturating_sub(self.history.clock.now_ms).div_ceil(1000);
                format!("in {}", humantime::format_duration(Duration::from_secs(seconds)))
            };
            [
                control.key.as_deref().map_or("(every key)".into(), printable),
                control.arm.as_deref().map_or("-".into(), printable),
                control.field.as_str().into(),
                control.value.to_string(),
                control.lapses_at_ms.map_or("never".into(), lapse),
            ]
        };
        let mut table = Table::new();
        table
            .set_header(["KEY", "ARM", "CONTROL", "VALUE", "LAPSES"])
            .add_rows(self.controls.iter().map(row));
        (!self.controls.is_empty()).then(|| plain(table))
    }

    fn arms(&self) -> String {
        match (self.total_keys, self.keys.len() + self.keys_left_out) {
            (0, _) => return "No keys yet. One appears with its first reward.".into(),
            (_, 0) => return "No key matches.".into(),
            _ => {}
        }
        let mut table = Table::new();
        table.set_header(COLUMNS);
        for (key_name, key) in &self.keys {
            let mut arms: Vec<_> = key.arms.iter().collect();
            arms.sort_by(|(_, one), (_, other)| other.estimate.mean.total_cmp(&one.estimate.mean));
            table.add_rows(
                arms.into_iter().map(|(name, arm)| arm.row(key_name, name, self.history.clock.now_ms)),
            );
        }
        table.column_iter_mut().skip(2).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        match self.keys_left_out {
            0 => plain(table),
            left_out => format!(
                "{}\n… and {} more keys, with fewer pulls; --search, --limit or --all lists others.",
                plain(table),
                HumanCount(left_out as u64)
            ),
        }
    }

    fn facts(&self) -> String {
        let History { maintenance, clock, storage_bytes: storage, .. } = &self.history;
        let (history, count) = (&self.history, HumanCount);
        let ago = |at_ms: u64| format!("{} ago", span(clock.now_ms.saturating_sub(at_ms)));
        let (held, limit, used) =
            (count(history.ts2_events), count(history.ts2_limit), percent(history.utilization));
        let carried = 1000.0 * history.ts2_limit as f64 / (history.window_ms + history.skew_ms) as f64;
        let watermark = if history.watermark_ms == 0 { "none yet".into() } else { ago(history.watermark_ms) };
        let last_run = maintenance.last_run_ms.map_or("not yet".into(), ago);
        let compacted = count(maintenance.compacted_events + maintenance.inline_compacted_events);
        let mut facts = vec![
            ("Accepted", format!("{} events", count(self.sequence))),
            ("Budget", format!("{held} of {limit} ts2 events ({used}); it carries {carried:.1} a second")),
            ("ts1", format!("{} of {} events", count(history.ts1_events), count(history.ts1_limit))),
            (
                "Window",
                format!(
                    "{} s, skew {} s; watermark {watermark}",
                    history.window_ms / 1000,
                    history.skew_ms / 1000
                ),
            ),
            ("Maintenance", format!("last run {last_run}; {compacted} events compacted")),
            (
                "Storage",
                format!("{}, of which {} is WAL", DecimalBytes(storage.total), DecimalBytes(storage.wal)),
            ),
        ];
        let guarded = self.keys.iter().filter(|(_, key)| key.guarded_share >= WAITING_GUARDED_SHARE);
        facts.extend(guarded.map(|(name, key)| {
            let (share, evidence) = (percent(key.guarded_share), key.quality_evidence);
            let fact = format!(
                "{name}: the baseline chose {share} of its latest decisions, as it waits for quality evidence \
                 (it has {evidence:.0}); send ratings, or state every arm's with `learner set --quality`"
            );
            ("Guarded", fact)
        }));
        let changes = self.changes.iter().take(CHANGES_LISTED);
        facts.extend(
            changes.map(|change| ("Change", format!("{}: {change}, {}", change.key, ago(change.at_ms)))),
        );
        for (kind, reasons) in &history.refused {
            facts.extend(reasons.iter().map(|(reason, &times)| {
                ("Refused", format!("{} × {} ({})", count(times), reason.as_str(), kind.as_str()))
            }));
        }
        facts.extend(
            maintenance.last_error.iter().map(|error| ("WARNING", format!("maintenance failed: {error}"))),
        );
        if clock.uncertainty_ms > 0 {
            facts.push(("WARNING", format!("the clock stepped by {}", span(clock.uncertainty_ms))));
        }
        let mut table = Table::new();
        table.add_rows(facts.into_iter().map(|(label, fact)| [label.into(), printable(&fact)]));
        plain(table)
    }
}

impl Arm {
    fn row(&self, key: &str, name: &str, now_ms: u64) -> [String; COLUMNS.len()] {
        let Self { held, estimate } = self;
        let known = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let [low, high] = estimate.interval;
        [
            printable(key),
            printable(name),
            percent(estimate.recent_share),
            format!("{:.3} ±{:.3}", estimate.mean, (high - low) / 2.0),
            percent(estimate.probability_best),
            known(estimate.failure_rate.map(percent)),
            known(estimate.reward.map(|reward| Track::Reward.with_unit(reward))),
            known(estimate.latency_ms.map(|ms| Track::Latency.with_unit(ms))),
            known(estimate.cost_usd.map(|usd| Track::Cost.with_unit(usd))),
            known(
                estimate
                    .rating
                    .map(|rating| format!("{} of {:.0}", Track::Rating.with_unit(rating), held.rating_mass)),
            ),
            HumanCount(held.pulls).to_string(),
            known(estimate.last_seen_ms.map(|at_ms| format!("{:#} ago", span(now_ms.saturating_sub(at_ms))))),
        ]
    }
}

/// The controls in force that reach any of the learner's `keys`, or all in force if none is named.
pub fn controls_reaching(parameters: &Parameters, keys: &[&str]) -> Controls {
    let named = keys
        .iter()
        .map(|&name| parameters.keys.get(name).map_or(name, |key| callers_key(name, &key.composition)));
    let reaches = |control: &&Control| {
        keys.is_empty() || named.clone().any(|key| is_in_family(key, control.key.as_deref()))
    };
    let in_force =
        parameters.controls.iter().filter(|control| control.in_force(parameters.history.clock.now_ms));
    in_force.filter(reaches).cloned().collect()
}

/// Escapes characters that a terminal would act on, such as a mark that reverses the rest of the line.
pub fn printable(text: &str) -> String {
    text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
}

pub fn plain(mut table: Table) -> String {
    table.load_style(presets::NOTHING).column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

fn span(ms: u64) -> HumanDuration {
    HumanDuration(Duration::from_millis(ms))
}
