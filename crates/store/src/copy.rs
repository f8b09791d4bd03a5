use std::hash::{DefaultHasher, Hash, Hasher};

use crate::backend::{Backend, Tally, Write};
use crate::check::{Pages, summarise, verify};
use crate::error::Result;
use crate::meta::{self, COPY_UNFINISHED, FORMAT, Head};
use crate::{Location, StoreError, Summary};

/// Keys written at a time.
const KEY_PAGE: usize = 1_000;

/// Copies a whole store into an empty one, of either kind, and checks the result. No learner may be running on
/// either. `progress` hears the rows done and the rows in all; each is checked, copied and checked again.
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
    let found = Head::read(target).await?;
    if found.tally.sequence > 0 || found.registry.arms() > 0 {
        return Err(StoreError::Refused("the target holds data; copy into an empty store".into()));
    }
    target.upgrade().await?;
    let mut target = Target { backend: target, tally: found.tally };
    target.write(Write { meta: vec![(COPY_UNFINISHED, "1".into())], ..Write::default() }).await?;
    let Tally { ts1_events, ts2_events, .. } = source.tally().await?;
    let mut done = 0;
    let mut advance = |rows: usize| {
        done += rows as u64;
        progress(done, 3 * (ts1_events + ts2_events) as u64);
    };
    let (head, digest) = checked(source, &mut advance).await?;
    if head.format > FORMAT {
        return Err(StoreError::Refused(
            "a newer learner has added to the source; copy with that one".into(),
        ));
    }

    let mut pages = Pages::default();
    while let Some(rows) = pages.next(source).await? {
        advance(rows.len());
        target.write(Write { rows, ..Write::default() }).await?;
    }
    for page in source.keys().await?.chunks(KEY_PAGE) {
        let keys = page.iter().map(|(name, state)| (name.as_str(), state.clone())).collect();
        target.write(Write { keys, ..Write::default() }).await?;
    }
    let mut meta = meta::watermark_entries(&head.watermark);
    meta.extend([meta::seed_entry(head.seed), (COPY_UNFINISHED, "0".into())]);
    target.write(Write { tally: head.tally, meta, ..Write::default() }).await?;

    let (copy, copy_digest) = checked(target.backend, &mut advance).await?;
    if (&copy.registry, &copy.watermark, copy_digest) != (&head.registry, &head.watermark, digest) {
        target.write(Write { meta: vec![(COPY_UNFINISHED, "1".into())], ..Write::default() }).await?;
        return Err(StoreError::Refused("the copy differs from its source; remove it and copy again".into()));
    }
    Ok(summarise(&copy))
}

/// Verifies a store, and digests its rows.
async fn checked(backend: &mut dyn Backend, advance: &mut impl FnMut(usize)) -> Result<(Head, u64)> {
    let mut digest = DefaultHasher::new();
    let head = verify(backend, |rows| {
        rows.iter().for_each(|row| row.hash(&mut digest));
        advance(rows.len());
    });
    Ok((head.await?, digest.finish()))
}

struct Target<'a> {
    backend: &'a mut dyn Backend,
    tally: Tally,
}

impl Target<'_> {
    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        let tally = Tally { token: 0, commits: self.tally.commits + 1, ..write.tally };
        self.backend.write(Write { after: self.tally, tally, ..write }).await?;
        self.tally = tally;
        Ok(())
    }
}
