//! Puts into words what the learner reports. It knows nothing of the script.

use std::collections::BTreeMap;

use pointsman_gateway::protocol::Report;

/// Well over a half, so that two close arms do not take turns in the news.
const LEADING_SHARE: f64 = 0.8;

#[derive(Default)]
pub struct Observer {
    seen_sequence: u64,
    leaders: BTreeMap<String, String>,
}

impl Observer {
    /// What is new since the last report.
    pub fn news(&mut self, report: &Report) -> Vec<String> {
        let detected = report.changes.iter().rev().filter(|change| change.sequence > self.seen_sequence);
        let mut news: Vec<_> = detected
            .map(|change| {
                format!(
                    "{}: detected a change in the {}s of {}",
                    change.key,
                    change.track.as_str(),
                    change.arm
                )
            })
            .collect();
        self.seen_sequence = report.sequence;
        for (key, estimates) in &report.keys {
            let leading = estimates.arms.iter().find(|(_, arm)| arm.traffic_share >= LEADING_SHARE);
            if let Some((name, arm)) = leading
                && self.leaders.insert(key.clone(), name.clone()).as_ref() != Some(name)
            {
                let (percent, quality) = (100.0 * arm.traffic_share, arm.mean);
                news.push(format!(
                    "{key}: {name} now gets {percent:.0}% of the traffic, at quality {quality:.2}"
                ));
            }
        }
        news
    }
}
