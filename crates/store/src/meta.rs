//! The entries of table `schema_meta`, and the parts of a store that are read whole.

use std::str::FromStr;

use pointsman_fence::Watermark;
use pointsman_registry::{Counters, KeyState, Registry};

use crate::StoreError;
use crate::backend::{Backend, Tally};
use crate::error::Result;

/// The store format that this learner writes: the number of migrations that it has.
pub(crate) const FORMAT: u64 = 2;

const SCHEMA_VERSION: &str = "schema_version";
pub(crate) const MIN_READER: &str = "min_reader_version";
const SEED: &str = "draw_seed";
const WATERMARK: &str = "ts2_history_watermark_ms";
const GAPS: &str = "ts2_history_gaps";
pub(crate) const COPY_UNFINISHED: &str = "copy_unfinished";

pub(crate) type Entries = Vec<(&'static str, String)>;

/// What to set along with the migrations after format `from`.
pub(crate) fn after_migration(from: u64) -> Entries {
    let mut entries = vec![(SCHEMA_VERSION, FORMAT.to_string())];
    if from == 0 {
        entries.push(seed_entry(rand::random()));
        entries.extend(watermark_entries(&Watermark::default()));
    }
    entries
}

pub(crate) fn seed_entry(seed: [u8; 32]) -> (&'static str, String) {
    (SEED, serde_json::json!(seed).to_string())
}

pub(crate) fn watermark_entries(watermark: &Watermark) -> Entries {
    vec![(WATERMARK, watermark.ms().to_string()), (GAPS, serde_json::json!(watermark.gaps()).to_string())]
}

pub(crate) struct Meta(pub Vec<(String, String)>);

impl Meta {
    /// The store's format, if this learner may open it.
    pub fn readable_format(&self) -> Result<u64> {
        match self.number(MIN_READER)? {
            needs if needs > FORMAT => Err(StoreError::TooNew { needs, reads: FORMAT }),
            _ => self.number(SCHEMA_VERSION),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let unreadable = || StoreError::Damaged(format!("`{name}` in schema_meta is missing or unreadable"));
        self.get(name).and_then(parse).ok_or_else(unreadable)
    }

    fn number(&self, name: &str) -> Result<u64> {
        self.read(name, |text| u64::from_str(text).ok())
    }
}

/// All of a store but its events.
#[derive(Debug, PartialEq)]
pub(crate) struct Head {
    pub format: u64,
    pub tally: Tally,
    pub seed: [u8; 32],
    pub watermark: Watermark,
    pub registry: Registry,
}

impl Head {
    pub async fn read(backend: &mut dyn Backend) -> Result<Self> {
        let meta = Meta(backend.meta().await?);
        let format = meta.readable_format()?;
        if meta.get(COPY_UNFINISHED).is_some_and(|flag| flag != "0") {
            return Err(StoreError::Refused(
                "the copy that made this store did not finish; remove it and copy again".into(),
            ));
        }
        let tally = backend.tally().await?;
        let seed = meta.read(SEED, |json| serde_json::from_str(json).ok())?;
        let ms = meta.number(WATERMARK)?;
        let watermark =
            meta.read(GAPS, |json| Watermark::from_parts(ms, serde_json::from_str(json).ok()?))?;
        let keys =
            backend.keys().await?.into_iter().map(|(name, bytes)| match KeyState::decode(&name, &bytes) {
                Ok(key) => Ok((name.into(), key)),
                Err(cause) => Err(StoreError::Damaged(format!("the state of key {name:?}: {cause}"))),
            });
        let counters = Counters {
            sequence: tally.sequence as u64,
            ts1_events: tally.ts1_events as u64,
            last_arm_id: tally.last_arm_id as u64,
        };
        let registry = Registry::new(seed, counters, keys.collect::<Result<Vec<_>>>()?);
        Ok(Self { format, tally, seed, watermark, registry })
    }

    /// Checks the rows found against the tally: a missing row would let its retry count twice.
    pub fn expect_events(&self, ts1: i64, ts2: i64) -> Result<()> {
        let Tally { ts1_events, ts2_events, .. } = self.tally;
        if (ts1, ts2) == (ts1_events, ts2_events) {
            return Ok(());
        }
        Err(StoreError::Damaged(format!(
            "it should hold {ts2_events} ts2 and {ts1_events} ts1 events, but holds {ts2} and {ts1}"
        )))
    }
}
