use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::StoreError;
use crate::backend::Backend;
use crate::error::Result;
use crate::sqlite::Sqlite;

/// Where a store is. It never shows a password.
#[derive(Clone)]
pub enum Location {
    /// A SQLite file.
    File(PathBuf),
}

impl Location {
    pub(crate) async fn open_to_write(&self) -> Result<Box<dyn Backend>> {
        match self {
            Self::File(path) => Ok(Box::new(Sqlite::open_to_write(path).await?)),
        }
    }

    pub(crate) async fn open_to_read(&self) -> Result<Box<dyn Backend>> {
        match self {
            Self::File(path) => Ok(Box::new(Sqlite::open_to_read(path).await?)),
        }
    }
}

impl FromStr for Location {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() || text == ":memory:" || text.contains("://") {
            return Err(StoreError::Refused("give the path of a file".into()));
        }
        Ok(Self::File(text.into()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
