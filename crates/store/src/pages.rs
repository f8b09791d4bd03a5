//! Walks all the event rows in order, and steps over what the database cannot read.

use crate::backend::Backend;
use crate::error::Result;
use crate::row::{Row, RowId};
use crate::{Findings, StoreError};

/// Rows read at a time.
const PAGE: i64 = 10_000;

pub(crate) struct Pages {
    from: Option<RowId>,
}

impl Default for Pages {
    fn default() -> Self {
        Self { from: Some(RowId::MIN) }
    }
}

impl Pages {
    pub async fn next(
        &mut self,
        backend: &mut dyn Backend,
        findings: &mut Findings,
    ) -> Result<Option<Vec<Row>>> {
        let mut limit = PAGE;
        while let Some(from) = self.from {
            if let Some(rows) = read(backend, from, limit).await? {
                // A damaged row id can be out of order, so the last row need not have the highest.
                let reached = rows.iter().rev().take(2).map(|row| row.row_id).max();
                self.from = reached.filter(|_| rows.len() as i64 == limit).and_then(|row| row.checked_add(1));
                return Ok(Some(rows).filter(|rows| !rows.is_empty()));
            } else if limit > 1 {
                limit /= 2;
            } else {
                findings.add(format_args!("the database cannot read some event rows from {from} on"));
                (self.from, limit) = (next_readable(backend, from).await?, PAGE);
            }
        }
        Ok(None)
    }
}

/// `None` if the database's own structure is damaged there, which may also lead a search backwards.
async fn read(backend: &mut dyn Backend, from: RowId, limit: i64) -> Result<Option<Vec<Row>>> {
    match backend.rows(from, limit).await {
        Err(StoreError::Damaged(_)) => Ok(None),
        Ok(rows) if !rows.is_empty() && rows.iter().rev().take(2).all(|row| row.row_id < from) => Ok(None),
        rows => rows.map(Some),
    }
}

/// Takes ever longer strides until a read works, and then halves its way back to where the damage ends.
async fn next_readable(backend: &mut dyn Backend, mut unreadable: RowId) -> Result<Option<RowId>> {
    let mut stride: u64 = 1;
    let mut readable = loop {
        let probe = unreadable.saturating_add_unsigned(stride);
        if read(backend, probe, 1).await?.is_some() {
            break probe;
        } else if probe == RowId::MAX {
            return Ok(None);
        }
        (unreadable, stride) = (probe, stride.saturating_mul(2));
    };
    while readable.abs_diff(unreadable) > 1 {
        let middle = unreadable.midpoint(readable);
        if read(backend, middle, 1).await?.is_some() { readable = middle } else { unreadable = middle }
    }
    Ok(Some(readable))
}
