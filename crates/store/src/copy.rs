use std::hash::{DefaultHasher, Hash, Hasher};

use crate::backend::Backend;
use crate::check::judge;
use crate::error::Result;
use crate::meta::FORMAT;
use crate::pages::Pages;
use crate::row::Row;
use crate::survey::Survey;
use crate::target::Target;
use crate::writer_row::WriterRow;
use crate::{Findings, Location, StoreError, Summary, Tolerance};

/// Copies a whole store into an empty one, of either kind, and checks the result. No learner may be running
/// on either. `progress` is called with the rows done and the total. Each row counts three times: it is
/// checked, copied and checked again.
///
/// # Errors
/// If the source is in use or unsound, or the target is in use or holds data. A copy that was cut short is
/// marked, and no learner will serve it.
pub async fn copy(from: &Location, to: &Location, progress: impl FnMut(u64, u64)) -> Result<Summary> {
    // Opening to write would create a source that is not there.
    from.open_to_read().await?.close().await?;
    let mut source = hold(from).await?;
    let copied = match hold(to).await {
        Ok(mut target) => {
            let copied = transfer(source.as_mut(), target.as_mut(), progress).await;
            let closed = target.close().await;
            copied.and_then(|summary| closed.map(|()| summary))
        }
        Err(error) => Err(error),
    };
    let closed = source.close().await;
    copied.and_then(|summary| closed.map(|()| summary))
}

async fn hold(location: &Location) -> Result<Box<dyn Backend>> {
    let mut backend = location.open_to_write().await?;
    if backend.acquire().await? { Ok(backend) } else { Err(StoreError::InUse) }
}

async fn transfer(
    source: &mut dyn Backend,
    target: &mut dyn Backend,
    mut progress: impl FnMut(u64, u64),
) -> Result<Summary> {
    let mut target = Target::begin(target).await?;
    let WriterRow { ts1_events, ts2_events, .. } = source.writer_row().await?;
    let mut done = 0;
    let mut advance = |rows: usize| {
        done += rows as u64;
        progress(done, 3 * ts1_events.saturating_add(ts2_events).clamp(0, 1 << 60) as u64);
    };
    let (original, digest) = checked(source, &mut advance).await?;
    if original.head.format > FORMAT {
        return Err(StoreError::Extended("copy"));
    }
    fill(&mut target, source, &original, &mut advance).await?;

    let (copy, copy_digest) = checked(target.backend, &mut advance).await?;
    if (&copy.head.registry, &copy.head.entries, copy_digest)
        != (&original.head.registry, &original.head.entries, digest)
    {
        target.mark_unfinished().await?;
        return Err(StoreError::CopyDiffers);
    }
    judge(&copy, Tolerance::Nothing)
}

/// Writes all of `source`, which `survey` has found sound: its events and usage byte for byte, and its keys with the journal folded.
pub(crate) async fn fill(
    target: &mut Target<'_>,
    source: &mut dyn Backend,
    Survey { head, newest_ms, .. }: &Survey,
    advance: &mut impl FnMut(usize),
) -> Result<()> {
    let (mut pages, mut findings) = (Pages::<Row>::default(), Findings::default());
    while let Some(rows) = pages.next(source, &mut findings).await? {
        advance(rows.len());
        target.add_rows(rows).await?;
    }
    if findings.count > 0 {
        return Err(StoreError::Unsound(findings));
    }
    target.add_usage(source, &head.usage).await?;
    target.finish(&head.registry, &head.entries, head.writer_row, head.inventory(*newest_ms).newest_ms).await
}

/// Verifies a store, and digests its rows.
async fn checked(backend: &mut dyn Backend, advance: &mut impl FnMut(usize)) -> Result<(Survey, u64)> {
    let mut digest = DefaultHasher::new();
    let survey = Survey::run(backend, |rows| {
        rows.iter().for_each(|row| row.hash(&mut digest));
        advance(rows.len());
    });
    let survey = survey.await?;
    judge(&survey, Tolerance::Nothing).map(|_| (survey, digest.finish()))
}
