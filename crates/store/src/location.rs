use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::StoreError;
use crate::backend::Backend;
use crate::error::Result;
#[cfg(feature = "postgres")]
use crate::postgres::{Address, Postgres};
use crate::sqlite::Sqlite;

/// Where a store is. Neither `Display` nor `Debug` shows a password.
#[derive(Clone)]
pub enum Location {
    /// The path of a SQLite file, which need not exist yet.
    File(PathBuf),
    /// A PostgreSQL database, from a `postgres://` or `postgresql://` URL.
    #[cfg(feature = "postgres")]
    Postgres(Address),
}

impl Location {
    pub(crate) async fn open_to_write(&self) -> Result<Box<dyn Backend>> {
        Ok(match self {
            Self::File(path) => Box::new(Sqlite::open_to_write(path).await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => Box::new(Postgres::open(address, false).await?),
        })
    }

    pub(crate) async fn open_to_read(&self) -> Result<Box<dyn Backend>> {
        Ok(match self {
            Self::File(path) => Box::new(Sqlite::open_to_read(path).await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => Box::new(Postgres::open(address, true).await?),
        })
    }
}

impl FromStr for Location {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        #[cfg(feature = "postgres")]
        if text.starts_with("postgres:") || text.starts_with("postgresql:") {
            return text.parse().map(Self::Postgres);
        }
        // None of these is meant as a file name, and some would put a password in every message.
        if text.is_empty() || [":memory:", "://", "password="].iter().any(|sign| text.contains(sign)) {
            return Err(StoreError::BadLocation(
                "give the path of a SQLite file, or a postgres:// URL".into(),
            ));
        }
        Ok(Self::File(text.into()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => address.fmt(formatter),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
