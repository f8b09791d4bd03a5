//! Puts into words what the learner reports. It knows nothing of the script.

use std::collections::BTreeMap;

use pointsman_gateway::protocol::{Report, Track};

/// The share at which an arm is announced as the leader. It is well over a half, so that two close arms are
/// not announced in turn.
const LEADING_SHARE: f64 = 0.7;

#[derive(Default)]
pub struct Observer {
    seen_sequence: u64,
    leaders: BTreeMap<String, String>,
}

impl Observer {
    /// What is new since the last report.
    pub fn news(&mut self, report: &Report) -> Vec<String> {
        let detected = report.changes.iter().rev().filter(|change| change.sequence > self.seen_sequence);
        let mut news: Vec<_> =
            detected.map(|change| format!("{}: detected that the {change}", change.key)).collect();
        self.seen_sequence = report.sequence;
        for (key, estimates) in &report.keys {
            let leading = estimates.arms.iter().find(|(_, arm)| arm.recent_share >= LEADING_SHARE);
            if let Some((name, arm)) = leading
                && self.leaders.insert(key.clone(), name.clone()).as_ref() != Some(name)
            {
                let facts = [(Track::Latency, arm.latency_ms), (Track::Cost, arm.cost_usd)];
                let facts: Vec<_> =
                    facts.iter().filter_map(|&(track, value)| Some(track.with_unit(value?))).collect();
                let percent = 100.0 * arm.recent_share;
                news.push(format!(
                    "{key}: {name} now gets {percent:.0}% of the traffic, at {}",
                    facts.join(" and ")
                ));
            }
        }
        news
    }
}
