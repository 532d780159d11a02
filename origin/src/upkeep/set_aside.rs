//! Retries what has been set aside: the likes and sums of subjects that kept failing to commit, and rows that could not be read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use tokio::time::{Instant, sleep};

use crate::commit::{Cause, Committer};
use crate::ledger::{Queue, QueueTables, Queued, read_rows};
use crate::live::{Doubts, Stuck};
use crate::model::{SliceChanges, Via, fold, format};
use crate::support::finding::Finding;
use crate::support::hash::HashMap;
use crate::support::{Reported, StoreResult, grouped};

const PAUSE: Duration = Duration::from_secs(1);
/// The time since the last look counts towards every count's age.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Only another release can read more, and it tries when it starts.
const READ_AGAIN_EVERY: Duration = Duration::from_secs(60);
const LANES_PER_ROUND: usize = 16;
const ROWS_PER_LANE: usize = 16;
/// Another origin may have postponed a subject's rows whenever this one looks.
const DOUBTED_FOR: Duration = Duration::from_secs(30);
const SUBJECTS_AT_ONCE: usize = 2;
const SUBJECTS_NAMED: usize = 5;

pub struct SetAside {
    pub queues: Arc<dyn QueueTables>,
    pub committer: Arc<Committer>,
    pub doubts: Arc<Doubts>,
}

impl SetAside {
    pub async fn run(self) {
        let watch = async {
            let mut seen_at = HashMap::default();
            loop {
                _ = self.watch_likes(&mut seen_at).await.reported("looking for likes that are set aside");
                sleep(LOOK_EVERY).await;
            }
        };
        let likes = async {
            loop {
                while self.retry_likes().await.reported("retrying likes").unwrap_or(false) {}
                sleep(PAUSE).await;
            }
        };
        let sums = async {
            loop {
                _ = self.committer.roll_up.retry_stuck().await.reported("retrying sums");
                sleep(PAUSE).await;
            }
        };
        let unreadable = async {
            loop {
                while self.read_again().await.reported("reading rows again").unwrap_or(false) {}
                sleep(READ_AGAIN_EVERY).await;
            }
        };
        tokio::join!(watch, likes, sums, unreadable);
    }

    /// Has their subjects' counts marked stale. Merging them keeps their slices in the LiveTier, or puts them back.
    async fn watch_likes(&self, seen_at: &mut HashMap<Subject, Instant>) -> StoreResult<()> {
        let (asked_at, rows) = (Instant::now(), first_rows(&*self.queues, Queue::StuckLikes).await?);
        seen_at.retain(|_, at| rows.is_some() && at.elapsed() < DOUBTED_FOR);
        let groups = rows.iter().flatten().flat_map(|row| format::decode_all(&row.records).unwrap_or_default());
        let groups = fold(groups.collect());
        seen_at.extend(groups.iter().map(|group| (group.subject.clone(), Instant::now())));
        self.doubts.set_stuck(Stuck { subjects: seen_at.keys().cloned().collect(), checked_at: Some(asked_at) });
        self.committer.live.merge(&groups).await;
        Ok(())
    }

    /// Returns whether any got through.
    async fn retry_likes(&self) -> StoreResult<bool> {
        let rows = first_rows(&*self.queues, Queue::StuckLikes).await?.unwrap_or_default();
        let rows = read_rows::<SliceChanges>(&*self.queues, Queue::StuckLikes, rows).await?;
        // An outbox entry that has become readable has many subjects, and is retried with the first.
        let by_subject = grouped(rows.into_iter().map(|row| (row.1.first().map(|group| group.subject.clone()), row)));
        let retries = stream::iter(by_subject).map(|(subject, rows)| self.retry_rows(subject, rows));
        retries.buffer_unordered(SUBJECTS_AT_ONCE).try_fold(false, async |any, has_passed| Ok(any || has_passed)).await
    }

    /// One small transaction for each row, until one fails. Returns whether none did.
    async fn retry_rows(
        &self,
        subject: Option<Subject>,
        rows: Vec<((Lane, u64), Vec<SliceChanges>)>,
    ) -> StoreResult<bool> {
        let (keys, mut done) = (Vec::from_iter(rows.iter().map(|(key, _)| *key)), 0);
        for (_, groups) in rows {
            let groups = fold(groups);
            if self.committer.commit(&groups, Cause::Replay(Via::Click)).await.reported("retrying likes").is_err() {
                break;
            }
            // Their counts stop being doubted when the row goes.
            let slices = Vec::from_iter(groups.iter().map(|group| (&group.subject, group.lane)));
            self.committer.counts.publisher.publish(&slices).await;
            done += 1;
        }
        let (done, left) = keys.split_at(done);
        match subject {
            Some(subject) if left.is_empty() => self.committer.failing.remove(&subject),
            Some(subject) => self.committer.failing.insert(&subject),
            None => {}
        }
        self.queues.finish(Queue::StuckLikes, done, left).await.map(|()| left.is_empty())
    }

    /// Puts back those that can be read now, and returns whether there were any.
    async fn read_again(&self) -> StoreResult<bool> {
        let (mut done, mut left) = (Vec::new(), Vec::new());
        for Queued { lane, number, records } in first_rows(&*self.queues, Queue::Unreadable).await?.unwrap_or_default()
        {
            let Some((queue, records)) = Queue::of_readable(&records) else {
                left.push((lane, number));
                continue;
            };
            self.queues.enqueue(queue, &[(lane, records.to_vec())]).await?;
            done.push((lane, number));
        }
        if done.len() + left.len() > 0 {
            self.queues.finish(Queue::Unreadable, &done, &left).await?;
        }
        Ok(!done.is_empty())
    }
}

/// What `seawall doctor` says of it.
pub async fn findings(queues: &dyn QueueTables) -> StoreResult<Vec<Finding>> {
    let mut findings = Vec::new();
    for queue in Queue::SET_ASIDE {
        let (table, rows) = (queue.table(), queues.length(queue).await?);
        findings.push(match queue {
            _ if rows == 0 => continue,
            Queue::Unreadable => Finding::problem(
                format!("`{table}` has {rows} rows that the origins could not read"),
                "run the newest release that has used these stores; if they are damaged, delete them and run \
                 `seawall reconcile --all`",
            ),
            _ => Finding::problem(
                format!(
                    "`{table}` has {rows} rows that keep failing to commit, such as those of {}",
                    some_names(queues, queue).await?
                ),
                "end what locks or refuses those subjects' rows; the origins log the error, and retry by themselves",
            ),
        });
    }
    Ok(findings)
}

/// Every row starts with its subject. One that has just failed is not due for a second.
async fn some_names(queues: &dyn QueueTables, queue: Queue) -> StoreResult<String> {
    let (deadline, mut names) = (Instant::now() + 2 * PAUSE, BTreeSet::new());
    while names.is_empty() && Instant::now() < deadline {
        sleep(PAUSE / 20).await;
        let rows = first_rows(queues, queue).await?.unwrap_or_default();
        names.extend(
            rows.iter().flat_map(|row| format::decode(&row.records)).map(|subject| format::subject_name(&subject)),
        );
    }
    Ok(Vec::from_iter(names.iter().take(SUBJECTS_NAMED).map(|name| format!("{name:?}"))).join(", "))
}

/// `None` if the queue is empty, and not merely has nothing that is due.
async fn first_rows(queues: &dyn QueueTables, queue: Queue) -> StoreResult<Option<Vec<Queued>>> {
    let lanes: Vec<Lane> =
        fastrand::choose_multiple(queues.lateness(queue).await?.into_iter().map(|(lane, _)| lane), LANES_PER_ROUND);
    match lanes.is_empty() {
        true => Ok(None),
        false => queues.due(queue, &lanes, ROWS_PER_LANE).await.map(Some),
    }
}
