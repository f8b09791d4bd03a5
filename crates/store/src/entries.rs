//! The entries of `schema_meta` that answers depend on. Each is JSON, with a [seal](crate::seal) in a row beside it.
//!
//! To store one more thing, give it a field in [`Entries`], and a line in each of `values` and `read`. It is then
//! sealed, checked at the start and by `check`, and carried over by an upgrade, `copy` and `repair`. The writer
//! changes it with `Store::write_entries`.

use pointsman_fence::{Timestamp, Watermark};
use pointsman_protocol::Controls;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::damage::Losses;
use crate::meta::{Meta, SEALED_FORMAT};
use crate::row_id::RowId;
use crate::usage::UsageMark;
use crate::{Findings, seal};

const SEED: &str = "draw_seed";
const WATERMARK: &str = "ts2_history_watermark_ms";
const GAPS: &str = "ts2_history_gaps";
const UNFINISHED: &str = "ts2_history_unfinished";
const LOSSES: &str = "history_losses";
const UNSEALED_FROM: &str = "unsealed_from_row";
const CONTROLS: &str = "controls";
const USAGE: &str = "usage_mark";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Entries {
    pub seed: [u8; 32],
    pub watermark: Watermark,
    pub unfinished: Option<Unfinished>,
    pub losses: Losses,
    /// After an upgrade, the first row that may still be in format 1.
    pub unsealed_from: Option<RowId>,
    pub controls: Controls,
    pub usage: UsageMark,
}

/// A time bucket whose compaction is partly done. Its remaining rows below the watermark are ignored.
/// `shown_ms` is reported as the watermark until they are gone, so that operators never see an event stored
/// below it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub bucket: u64,
    pub shown_ms: u64,
    pub watermark_ms: u64,
}

impl Entries {
    pub fn shown_watermark_ms(&self) -> u64 {
        self.unfinished.map_or(self.watermark.mark().unix_ms(), |unfinished| unfinished.shown_ms)
    }

    fn values(&self) -> Vec<(&'static str, String)> {
        let Self { seed, watermark, unfinished, losses, unsealed_from, controls, usage } = self;
        let values = [
            (SEED, json!(seed)),
            (WATERMARK, json!(self.shown_watermark_ms())),
            (UNFINISHED, json!(unfinished)),
            (GAPS, json!(watermark.gaps())),
            (LOSSES, json!(losses)),
            (UNSEALED_FROM, json!(unsealed_from)),
            (CONTROLS, json!(controls)),
            (USAGE, json!(usage)),
        ];
        values.into_iter().map(|(name, value)| (name, value.to_string())).collect()
    }

    /// Reads the entries. One that is damaged beyond recovery is added to `findings`, and gets a safe value.
    pub fn read(meta: &Meta, format: u64, findings: &mut Findings) -> Self {
        let mut reader = Reader { meta, format, findings };
        let seed = reader.read(SEED).unwrap_or_else(rand::random);
        let (ms, gaps) = (reader.read(WATERMARK), reader.read(GAPS).unwrap_or_default());
        let unfinished = reader.read_since(SEALED_FORMAT, UNFINISHED, None::<Unfinished>);
        let ms = unfinished.and_then(|unfinished| unfinished.map(|it| it.watermark_ms).or(ms));
        let losses = reader.read_since(SEALED_FORMAT, LOSSES, Losses::default());
        let unsealed_from = reader.read_since(SEALED_FORMAT, UNSEALED_FROM, Some(RowId::MIN));
        let controls = reader.read_since(SEALED_FORMAT, CONTROLS, Controls::default());
        // `Head` lowers these to the last sequence.
        let all_saved = UsageMark { saved_through: u64::MAX, ..UsageMark::default() };
        let usage =
            reader.read_since(SEALED_FORMAT, USAGE, UsageMark { counted_after: u64::MAX, ..all_saved });
        let watermark = ms.and_then(|ms| Watermark::from_parts(Timestamp::from_unix_ms(ms), gaps).ok());
        if ms.is_some() && watermark.is_none() {
            findings.add(format_args!("`{GAPS}` in schema_meta does not fit the watermark"));
        }
        let mut losses = losses.unwrap_or_else(Losses::of_anything);
        if watermark.is_none() {
            losses.ts2_until_ms = Some(u64::MAX);
        }
        let watermark = watermark.unwrap_or_default();
        Self {
            seed,
            unfinished: unfinished
                .flatten()
                .filter(|unfinished| unfinished.watermark_ms == watermark.mark().unix_ms()),
            watermark,
            losses,
            unsealed_from: unsealed_from.flatten(),
            controls: controls.unwrap_or_default(),
            usage: usage.unwrap_or(all_saved),
        }
    }

    /// The rows of `schema_meta` that hold them.
    pub fn rows(&self) -> Vec<(String, String)> {
        self.values().into_iter().flat_map(sealed_rows).collect()
    }

    pub fn rows_changed_from(&self, old: &Self) -> Vec<(String, String)> {
        let changed = self.values().into_iter().zip(old.values()).filter(|(new, old)| new != old);
        changed.flat_map(|(new, _)| sealed_rows(new)).collect()
    }

    /// A checksum of all the entries, kept in table `writer`. It catches an entry that has reverted to an
    /// earlier value together with its seal.
    pub fn checksum(&self) -> u32 {
        let checksums = self.values().into_iter().map(|(name, value)| seal::checksum(name, value.as_bytes()));
        checksums.fold(0, u32::wrapping_add)
    }
}

fn seal_name(name: &str) -> String {
    format!("{name}.seal")
}

fn sealed_rows((name, value): (&str, String)) -> [(String, String); 2] {
    [(seal_name(name), seal::of(name, &value)), (name.into(), value)]
}

struct Reader<'a> {
    meta: &'a Meta,
    format: u64,
    findings: &'a mut Findings,
}

impl Reader<'_> {
    /// `None` if neither the entry nor its seal can be trusted.
    fn read<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let (plain, sealed) = (self.meta.get(name), self.meta.get(&seal_name(name)).unwrap_or_default());
        let (trusted, is_sound) = match seal::open(name, sealed) {
            _ if self.format < SEALED_FORMAT => (plain, true),
            Some(value) => (Some(value), plain == Some(value)),
            // If the seal is missing altogether, take the plain value. The checksum in table `writer` still
            // verifies it.
            None => {
                (plain.filter(|value| sealed.is_empty() || seal::vouches_for(name, sealed, value)), false)
            }
        };
        let value = trusted.and_then(|json| serde_json::from_str(json).ok());
        if value.is_none() {
            self.findings.add(format_args!("`{name}` in schema_meta is lost"));
        } else if !is_sound {
            self.findings.add(format_args!("`{name}` in schema_meta does not match its seal"));
        }
        value
    }

    /// The same for an entry that came with `format`, and is `earlier` in the stores before it.
    fn read_since<T: DeserializeOwned>(&mut self, format: u64, name: &str, earlier: T) -> Option<T> {
        if self.format < format { Some(earlier) } else { self.read(name) }
    }
}
