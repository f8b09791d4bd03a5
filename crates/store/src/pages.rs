//! Walks all the rows of a table in order, and steps over what the database cannot read.

use std::marker::PhantomData;

use crate::backend::Backend;
use crate::error::Result;
use crate::journal::JournalRow;
use crate::row::Row;
use crate::row_id::RowId;
use crate::usage::UsageTableRow;
use crate::{Findings, StoreError};

/// A row of a table that is read in pages.
pub(crate) trait Paged: Sized {
    const KIND: &str;
    /// Rows read at a time.
    const PAGE: i64;

    fn row_id(&self) -> RowId;

    fn read(
        backend: &mut dyn Backend,
        from: RowId,
        limit: i64,
    ) -> impl Future<Output = Result<Vec<Self>>> + Send;
}

impl Paged for Row {
    const KIND: &str = "event";
    const PAGE: i64 = 10_000;

    fn row_id(&self) -> RowId {
        self.row_id
    }

    async fn read(backend: &mut dyn Backend, from: RowId, limit: i64) -> Result<Vec<Self>> {
        backend.rows(from, limit).await
    }
}

impl Paged for JournalRow {
    const KIND: &str = "journal";
    /// One row can hold megabytes.
    const PAGE: i64 = 32;

    fn row_id(&self) -> RowId {
        self.row_id
    }

    async fn read(backend: &mut dyn Backend, from: RowId, limit: i64) -> Result<Vec<Self>> {
        backend.journal(from, limit).await
    }
}

/// The listings alone.
impl Paged for UsageTableRow {
    const KIND: &str = "usage";
    const PAGE: i64 = 2_000;

    fn row_id(&self) -> RowId {
        self.row_id
    }

    async fn read(backend: &mut dyn Backend, from: RowId, limit: i64) -> Result<Vec<Self>> {
        backend.usage_rows(&[from..=-1], limit).await
    }
}

pub(crate) struct Pages<R> {
    from: Option<RowId>,
    rows: PhantomData<R>,
}

impl<R> Default for Pages<R> {
    fn default() -> Self {
        Self { from: Some(RowId::MIN), rows: PhantomData }
    }
}

impl<R: Paged> Pages<R> {
    pub async fn next(
        &mut self,
        backend: &mut dyn Backend,
        findings: &mut Findings,
    ) -> Result<Option<Vec<R>>> {
        let mut limit = R::PAGE;
        while let Some(from) = self.from {
            if let Some(rows) = read::<R>(backend, from, limit).await? {
                // A damaged row id can be out of order, so go on from the higher of the last two.
                let reached = rows.iter().rev().take(2).map(R::row_id).max();
                self.from = reached.filter(|_| rows.len() as i64 == limit).and_then(|row| row.checked_add(1));
                return Ok(Some(rows).filter(|rows| !rows.is_empty()));
            } else if limit > 1 {
                limit /= 2;
            } else {
                findings.add(format_args!("the database cannot read some {} rows from {from} on", R::KIND));
                (self.from, limit) = (next_readable::<R>(backend, from).await?, R::PAGE);
            }
        }
        Ok(None)
    }
}

/// `None` if the database's own structure is damaged there. That shows as an error, or as rows before `from`.
async fn read<R: Paged>(backend: &mut dyn Backend, from: RowId, limit: i64) -> Result<Option<Vec<R>>> {
    match R::read(backend, from, limit).await {
        Err(StoreError::Damaged(_)) => Ok(None),
        Ok(rows) if !rows.is_empty() && rows.iter().rev().take(2).all(|row| row.row_id() < from) => Ok(None),
        rows => rows.map(Some),
    }
}

/// Finds where the damage ends: doubles the stride until a read works, and then bisects.
async fn next_readable<R: Paged>(backend: &mut dyn Backend, mut unreadable: RowId) -> Result<Option<RowId>> {
    let mut stride: u64 = 1;
    let mut readable = loop {
        let probe = unreadable.saturating_add_unsigned(stride);
        if read::<R>(backend, probe, 1).await?.is_some() {
            break probe;
        } else if probe == RowId::MAX {
            return Ok(None);
        }
        (unreadable, stride) = (probe, stride.saturating_mul(2));
    };
    while readable.abs_diff(unreadable) > 1 {
        let middle = unreadable.midpoint(readable);
        if read::<R>(backend, middle, 1).await?.is_some() { readable = middle } else { unreadable = middle }
    }
    Ok(Some(readable))
}
