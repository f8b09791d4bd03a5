use std::fmt;

use serde::Serialize;

/// What was measured on a host. The learner's counts were checked against what was sent.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    /// Events answered a second, duplicates included.
    pub events_per_second: f64,
    /// How many events were acknowledged as new.
    pub accepted: u64,
    /// The retries answered as duplicates.
    pub duplicates: u64,
    /// Events that the host was too slow to take inside the short window of the run.
    pub too_late: u64,
    /// The events compacted during the run.
    pub compacted: u64,
    /// From sending a request to its answer.
    pub latency_ms: Latency,
    /// The most events stored at once.
    pub peak_events: u64,
    /// The database's largest size, divided by `peak_events`.
    pub bytes_per_event: f64,
    /// The growth of the process's resident memory, divided by `peak_events`; `None` where that cannot be
    /// read.
    pub memory_bytes_per_event: Option<f64>,
    /// The longest that a compaction pass held the write lock.
    pub longest_lock_ms: u64,
    /// What a steady rate would need.
    pub sizing: Sizing,
}

/// Times in milliseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The longest.
    pub max: f64,
}

/// What a steady rate needs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sizing {
    /// The rate, in events a second.
    pub rate: u64,
    /// How long events stay: the window plus the skew.
    pub retention_s: u64,
    /// The least budget that never refuses at that rate.
    pub budget: u64,
    /// The budget that the rate fills to 80%, where the learner warns.
    pub budget_with_headroom: u64,
    /// The estimated size of the database when it holds `budget` events.
    pub disk_bytes: u64,
    /// The estimated memory for `budget` events; `None` if memory could not be measured.
    pub memory_bytes: Option<u64>,
}

impl Sizing {
    pub(crate) fn new(
        rate: u64,
        retention_s: u64,
        bytes_per_event: f64,
        memory_per_event: Option<f64>,
    ) -> Self {
        let budget = rate * retention_s;
        let total = |each: f64| (each * budget as f64) as u64;
        let budget_with_headroom = budget + budget.div_ceil(4);
        Self {
            rate,
            retention_s,
            budget,
            budget_with_headroom,
            disk_bytes: total(bytes_per_event),
            memory_bytes: memory_per_event.map(total),
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            accepted,
            duplicates,
            too_late,
            compacted,
            latency_ms: Latency { p50, p99, max },
            sizing,
            ..
        } = self;
        let or_unknown = |figure: Option<String>| figure.unwrap_or("unknown".into());
        let megabytes = |bytes: u64| format!("{} MB", bytes.div_ceil(1_000_000));
        writeln!(out, "throughput    {:.0} events/s", self.events_per_second)?;
        writeln!(out, "latency       p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms")?;
        writeln!(
            out,
            "counts        right: {accepted} accepted, {duplicates} duplicates, {too_late} too late, {compacted} compacted"
        )?;
        writeln!(
            out,
            "disk          {:.0} bytes an event, at {} events",
            self.bytes_per_event, self.peak_events
        )?;
        writeln!(
            out,
            "memory        {} bytes an event",
            or_unknown(self.memory_bytes_per_event.map(|bytes| format!("{bytes:.0}")))
        )?;
        writeln!(out, "longest lock  {} ms\n", self.longest_lock_ms)?;
        writeln!(out, "{} events/s, each kept for {} s, need:", sizing.rate, sizing.retention_s)?;
        writeln!(
            out,
            "  BANDIT_HISTORY_MAX_EVENTS={} ({} to stay under the 80% warning)",
            sizing.budget, sizing.budget_with_headroom
        )?;
        writeln!(
            out,
            "  disk {}, memory {}",
            megabytes(sizing.disk_bytes),
            or_unknown(sizing.memory_bytes.map(megabytes))
        )?;
        write!(
            out,
            "  {:.1}% of the throughput measured",
            100.0 * sizing.rate as f64 / self.events_per_second
        )
    }
}
