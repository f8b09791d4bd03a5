//! Table `schema_meta`, and the entries there that say whether a store may be opened.

use crate::StoreError;
use crate::error::Result;

/// The store format that this learner writes: the number of migrations that it has.
pub(crate) const FORMAT: u64 = 2;
/// The first format with seals and a journal.
pub(crate) const SEALED_FORMAT: u64 = 2;

pub(crate) const SCHEMA_VERSION: &str = "schema_version";
pub(crate) const MIN_READER: &str = "min_reader_version";
pub(crate) const COPY_UNFINISHED: &str = "copy_unfinished";

pub(crate) struct Meta(pub Vec<(String, String)>);

impl Meta {
    /// The store's format, if this learner may open it.
    pub fn readable_format(&self) -> Result<u64> {
        match (self.number(MIN_READER)?, self.number(SCHEMA_VERSION)?) {
            (needs, _) if needs > FORMAT => Err(StoreError::TooNew { needs, reads: FORMAT }),
            (needs, format) if format < needs.max(1) => {
                Err(StoreError::Damaged(format!("`{SCHEMA_VERSION}` in schema_meta is too low")))
            }
            (_, format) => Ok(format),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn number(&self, name: &str) -> Result<u64> {
        let unreadable = || StoreError::Damaged(format!("`{name}` in schema_meta is missing or unreadable"));
        self.get(name).and_then(|text| text.parse().ok()).ok_or_else(unreadable)
    }
}
