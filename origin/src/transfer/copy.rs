//! Copying every record into another Ledger. Likes go through the usual merge, which gives them their new lanes and
//! makes the tallies. Every write is harmless to repeat, so a copy goes on from the last place that it noted.

use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::transactions::in_transactions;
use crate::commit::{Cause, Committer};
use crate::ledger::{Kind, Ledger, Record, RecordKey, Repairs, Run, exclusively};
use crate::model::group_by_slice;
use crate::support::{StoreError, StoreResult, grouped};

/// In the target. Its report is the last [`Place`].
const JOB: &str = "copy";
const NOTE_EVERY: Duration = Duration::from_secs(1);
/// For the lease of a copy that was killed.
const LEASE_PATIENCE: Duration = Duration::from_secs(15);

/// All up to this record has been copied.
type Place = (Kind, RecordKey);

/// `progress` is told how many more records of a kind have been written.
pub async fn copy(source: &dyn Ledger, target: &Committer, progress: &dyn Fn(Kind, u64)) -> anyhow::Result<()> {
    let started_at = Instant::now();
    while exclusively(&*target.ledger, JOB, resume(source, target, progress)).await?.is_none() {
        (started_at.elapsed() < LEASE_PATIENCE).then_some(()).context("another copy into this target is running")?;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(target.roll_up.catch_up().await?)
}

async fn resume(source: &dyn Ledger, target: &Committer, progress: &dyn Fn(Kind, u64)) -> StoreResult<()> {
    let unreadable =
        |error: serde_json::Error| StoreError::Unreadable(target.ledger.breaker().store, error.to_string());
    let noted = target.ledger.last_run(JOB).await?.map(|run| serde_json::from_str::<Place>(&run.report));
    let (noted, mut noted_at) = (noted.transpose().map_err(unreadable)?, Instant::now());
    for kind in Kind::ALL.into_iter().filter(|kind| noted.as_ref().is_none_or(|(first, _)| kind >= first)) {
        let after = noted.as_ref().filter(|(first, _)| *first == kind).map(|(_, key)| key);
        // Rolling up goes by the facts, which come first.
        target.facts.refresh().await?;
        let mut page = source.records(kind, after, page_size(kind)).await?;
        while let Some(last) = page.last().map(Record::key) {
            let written = |rows| progress(kind, rows);
            let writing = in_transactions(&*target.ledger, &page, |records| write(target, records), &written);
            page = tokio::try_join!(source.records(kind, Some(&last), page_size(kind)), writing)?.0;
            if noted_at.elapsed() >= NOTE_EVERY {
                target.roll_up.catch_up().await?;
                let report = serde_json::to_string(&(kind, last)).map_err(unreadable)?;
                target.ledger.record_run(JOB, Run { started_us: target.ledger.now_us().await?, report }).await?;
                noted_at = Instant::now();
            }
        }
    }
    Ok(())
}

pub(super) fn page_size(kind: Kind) -> usize {
    // An item may have a mebibyte.
    if kind == Kind::Items { 32 } else { 9_000 }
}

async fn write(target: &Committer, records: &[Record]) -> StoreResult<()> {
    let (mut facts, mut likes, mut bases, mut items) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for record in records {
        match record {
            Record::Like(subject, change) => {
                likes.push((subject, target.live.lanes().of_user(&change.user), change.clone()));
            }
            Record::Fact(fact) => facts.push(fact.clone()),
            Record::Base(subject, base, version) => bases.push((*version, (subject.clone(), *base))),
            Record::Item(subject, body) => {
                items.push(target.ledger.write_item(subject, Some(body), Repairs::default()))
            }
        }
    }
    target.commit(&group_by_slice(likes).0, Cause::Copy).await?;
    if !facts.is_empty() {
        target.ledger.merge_facts(&facts).await?;
    }
    for (version, bases) in grouped(bases) {
        target.ledger.merge_bases(&bases, version, Repairs::default()).await?;
        target.roll_up_bases(&Vec::from_iter(bases.into_iter().map(|(subject, _)| subject))).await?;
    }
    try_join_all(items).await.map(drop)
}
