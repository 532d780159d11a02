//! Adds each changed subject's slices up into its one row, which the top lists are read from.
//!
//! A commit only queues this, so the lanes of a viral post never wait for each other on that row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::{Lane, Lanes};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::leaders::Leaders;
use super::summaries::{Summaries, summarise};
use crate::facts::Facts;
use crate::ledger::{Ledger, Queue, StoredJob, emptied, in_turn, read_rows, roll_ups};
use crate::model::{Job, Stage, Work, format};
use crate::support::pace::{Failing, Pace};
use crate::support::{Reported, StoreResult, grouped};

/// Lets commits gather, so that a viral post's row is written ten times a second at most.
const LEAST_GATHERING: Duration = Duration::from_millis(100);
/// A subject is added up once however often it was queued, so the more a round costs, the longer the next one gathers.
const GATHERING_PER_WORK: u32 = 8;
/// A list is to trail the Ledger by no more than 2 s.
const MOST_GATHERING: Duration = Duration::from_millis(1_500);
/// Once no commit has come for this long and none is under way, a burst is over and there is nothing left to gather.
const QUIET: Duration = Duration::from_millis(150);
/// MySQL gives a statement one core, so a round's subjects are dealt out in shares.
const SUBJECTS_PER_SHARE: usize = 1_024;
const SHARES_AT_ONCE: usize = 3;
/// Every origin finds the same rows. So they take turns at a round with this many subjects, which costs far more than a lease.
const WORTH_A_TURN: usize = 512;
const JOB: &str = "roll-up";
/// For what another process has queued and did not live to finish.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A busy subject is queued in every lane, and is added up once in each round.
const LANES_PER_ROUND: usize = 256;
const ROWS_PER_ROUND: usize = 4_096;
const MOST_ROWS_PER_LANE: usize = 64;
/// A sum is of no lane, so all that are set aside wait in the first.
const STUCK_LANE: Lane = 0;
const MOST_STUCK_ROWS: usize = 10_000;
const RETRIES_PER_ROUND: usize = 16;
const JOBS_SEARCHED: usize = 1_000;
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(120);

pub struct RollUp {
    ledger: Arc<dyn Ledger>,
    facts: Arc<Facts>,
    lanes: Lanes,
    queued: Notify,
    pace: Pace,
    blocked: Failing,
    leaders: Mutex<Leaders>,
    /// Each commit that is under way holds a clone.
    commits: Arc<()>,
}

impl RollUp {
    pub fn new(ledger: Arc<dyn Ledger>, facts: Arc<Facts>, lanes: Lanes) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            facts,
            lanes,
            queued: Notify::new(),
            pace: Pace::new(16, 512, SUBJECTS_PER_SHARE),
            blocked: Failing::default(),
            leaders: Mutex::default(),
            commits: Arc::default(),
        })
    }

    /// Runs a commit that queues roll-ups.
    pub async fn follow<T>(&self, commit: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let _under_way = self.commits.clone();
        commit.await.inspect(|_| self.queued.notify_one())
    }

    /// For subjects whose sums have changed though their slices have not.
    pub async fn queue(&self, subjects: &[Subject]) -> StoreResult<()> {
        if !subjects.is_empty() {
            let entries = roll_ups(subjects.iter().map(|subject| (self.lanes.home_of(subject), subject)));
            self.follow(self.ledger.enqueue(Queue::RollUps, &entries)).await?;
        }
        Ok(())
    }

    pub async fn summarise<'a>(&self, subjects: &[&'a Subject]) -> StoreResult<Summaries<'a>> {
        summarise(&*self.ledger, &self.facts, subjects).await
    }

    pub async fn run(self: Arc<Self>) {
        let mut took = Duration::ZERO;
        loop {
            _ = timeout(LOOK_EVERY, self.queued.notified()).await;
            let until_quiet = async {
                while timeout(QUIET, self.queued.notified()).await.is_ok() || Arc::strong_count(&self.commits) > 1 {}
            };
            _ = timeout((took * GATHERING_PER_WORK).clamp(LEAST_GATHERING, MOST_GATHERING), until_quiet).await;
            let started_at = Instant::now();
            while self.round().await.reported("rolling up").unwrap_or(false) {}
            took = started_at.elapsed();
        }
    }

    /// Rolls up all that has been committed so far.
    pub async fn catch_up(&self) -> StoreResult<()> {
        emptied(&*self.ledger, Queue::RollUps, CATCH_UP_PATIENCE, || async { self.round().await.map(drop) }).await
    }

    /// Tries the subjects whose sums were set aside, and keeps one row for each that still fails.
    pub async fn retry_stuck(&self) -> StoreResult<()> {
        let mut stuck = Vec::from_iter(self.stuck().await?);
        fastrand::shuffle(&mut stuck);
        for (subject, mut rows) in stuck.into_iter().take(RETRIES_PER_ROUND) {
            if self.add_up(&[&subject]).await.reported("retrying a sum").is_ok() {
                self.blocked.remove(&subject);
            } else {
                self.blocked.insert(&subject);
                rows.pop();
            }
            self.ledger.finish(Queue::StuckSums, &rows, &[]).await?;
        }
        Ok(())
    }

    /// These have changed, though their sums do not show when.
    pub async fn stuck_subjects(&self) -> StoreResult<Vec<Subject>> {
        Ok(self.stuck().await?.into_keys().collect())
    }

    async fn stuck(&self) -> StoreResult<BTreeMap<Subject, Vec<(Lane, u64)>>> {
        let rows = self.ledger.due(Queue::StuckSums, &[STUCK_LANE], MOST_STUCK_ROWS).await?;
        let rows = read_rows::<Subject>(&*self.ledger, Queue::StuckSums, rows).await?;
        Ok(grouped(rows.into_iter().filter_map(|(key, mut subjects)| Some((subjects.pop()?, key)))))
    }

    /// Returns whether more may be waiting.
    async fn round(&self) -> StoreResult<bool> {
        let waiting = self.ledger.lateness(Queue::RollUps).await?;
        let lanes = fastrand::choose_multiple(waiting.iter().map(|(lane, _)| *lane), LANES_PER_ROUND);
        if lanes.is_empty() {
            return Ok(false);
        }
        let rows_each = MOST_ROWS_PER_LANE.min(ROWS_PER_ROUND / lanes.len());
        let rows = self.ledger.due(Queue::RollUps, &lanes, rows_each).await?;
        let has_more = grouped(rows.iter().map(|row| (row.lane, ()))).values().any(|rows| rows.len() == rows_each);
        let rows = read_rows::<Subject>(&*self.ledger, Queue::RollUps, rows).await?;
        if rows.iter().map(|(_, subjects)| subjects.len()).sum::<usize>() < WORTH_A_TURN {
            self.work_off(&rows).await?;
        } else if in_turn(&*self.ledger, JOB, self.work_off(&rows)).await.transpose()?.is_none() {
            tokio::time::sleep(LEAST_GATHERING).await;
            return Ok(false);
        }
        Ok(has_more || waiting.len() > lanes.len())
    }

    async fn work_off(&self, rows: &[((Lane, u64), Vec<Subject>)]) -> StoreResult<()> {
        let subjects = rows.iter().flat_map(|(_, subjects)| subjects);
        let (mut blocked, subjects): (BTreeSet<_>, BTreeSet<_>) =
            subjects.partition(|subject| self.blocked.contains(subject));
        let subjects = Vec::from_iter(subjects);
        let shares = subjects.chunks(SUBJECTS_PER_SHARE);
        let work = Vec::from_iter(shares.map(|share| self.pace.work_through(share, |_| 1, |part| self.add_up(part))));
        let given_up: Vec<_> = stream::iter(work).buffer_unordered(SHARES_AT_ONCE).try_concat().await?;
        for subject in given_up {
            self.blocked.insert(subject);
            blocked.insert(subject);
        }
        if !blocked.is_empty() {
            let entries = Vec::from_iter(blocked.into_iter().map(|subject| (STUCK_LANE, format::encode(subject))));
            self.ledger.enqueue(Queue::StuckSums, &entries).await?;
        }
        self.ledger.finish(Queue::RollUps, &Vec::from_iter(rows.iter().map(|(key, _)| *key)), &[]).await
    }

    async fn add_up(&self, subjects: &[&Subject]) -> StoreResult<()> {
        let Summaries { mut each, unmerged } = self.summarise(subjects).await?;
        self.leaders.lock().loosen(&mut each);
        self.merge_late(unmerged).await?;
        self.ledger.store_sums(&each, false).await
    }

    /// A like can reach an alias at any time: from an origin that was frozen, or by a replay. Every commit is rolled up,
    /// so this is where it shows. A job that has not begun yet will find it, and one that has may be past it.
    async fn merge_late(&self, mut aliases: Vec<&Subject>) -> StoreResult<()> {
        if aliases.is_empty() {
            return Ok(());
        }
        for stored in self.ledger.running_jobs(JOBS_SEARCHED).await? {
            if let Ok(Job { work: Work::Merge(alias), stage: Stage::Waiting, .. }) = format::decode(&stored.body) {
                aliases.retain(|unmerged| **unmerged != alias);
            }
        }
        for alias in aliases {
            let job = Job::new(Work::Merge(alias.clone()), 0);
            self.ledger.add_job(&StoredJob::new(&job, self.ledger.now_us().await?)).await?;
        }
        Ok(())
    }
}
