//! Reading the lanes' logs as one feed. A reader's place is all in its cursor, so a slow one holds nothing up.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use seawall_shared::lanes::{Lane, Lanes};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::config::{ChangesConfig, LikesConfig};
use crate::ledger::{Journal, LogTables, Settings, StoredLogRow};
use crate::model::{Cursor, Logged, Made, Passage};
use crate::support::{Reported, StoreError, StoreResult, clock, grouped};

/// No step reads more writes than this. Each may be a row, and Vitess fails a statement that finds over 10,000.
pub const MOST_PER_STEP: usize = 8_192;
/// A large page has several lanes, which a region can commit side by side.
const MOST_PER_LANE: u64 = 2_048;
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long a reader searches through writes that it does not want, before it gets an empty page.
const SEARCH_TIME: Duration = Duration::from_secs(2);
/// The readers share the Ledger's connections for background work with the relay.
const STEPS_AT_ONCE: usize = 2;
const TURN_PATIENCE: Duration = Duration::from_secs(5);
/// Rows outlast the retention by up to this, so that a reader who starts at the oldest does not lose it at once.
const GRACE: Duration = Duration::from_secs(300);
const TRIM_EVERY: Duration = Duration::from_secs(10);
const TRIM_PAUSE: Duration = Duration::from_millis(10);
const ROWS_PER_TRIM: usize = 500;

/// Which writes a reader wants.
pub type Filter<'a> = &'a (dyn Fn(&Made, &Logged) -> bool + Sync);

pub struct Feed {
    pub config: ChangesConfig,
    pub tombstone_ttl: Duration,
    tables: Arc<dyn LogTables>,
    journal: Arc<Journal>,
    lanes: Lanes,
    /// With when the look began. All who wait share one.
    last_look: Mutex<Option<(Instant, Arc<End>)>>,
    turns: Semaphore,
    is_closing: AtomicBool,
}

/// Where the feed ended at one moment.
pub struct End {
    pub cursor: Cursor,
    pub at_us: u64,
    /// The highest version of any tombstone that had been removed.
    pub forgotten: u64,
}

pub struct Page {
    pub passages: Vec<Passage>,
    /// They are all that was wanted between this and the next.
    pub first: Cursor,
    pub next: Cursor,
    pub has_more: bool,
    /// Up to when `next` has all. While there is more, that is a guess from the lanes of this page.
    pub as_of_us: u64,
}

impl Feed {
    pub fn new(
        config: ChangesConfig,
        likes: &LikesConfig,
        tables: Arc<dyn LogTables>,
        journal: Arc<Journal>,
    ) -> Arc<Self> {
        let LikesConfig { lanes, tombstone_ttl, .. } = *likes;
        let (last_look, turns) = (Mutex::default(), Semaphore::new(STEPS_AT_ONCE));
        Arc::new(Self { config, tombstone_ttl, tables, journal, lanes, last_look, turns, is_closing: false.into() })
    }

    pub async fn end(&self) -> StoreResult<Arc<End>> {
        self.end_since(Instant::now()).await
    }

    /// Before the oldest change that is retained.
    pub async fn start(&self) -> StoreResult<Cursor> {
        self.cursor_from(self.config.retention, 0).await
    }

    /// Before the changes that were committed this lately, and after `not_before_us`.
    pub async fn cursor_from(&self, ago: Duration, not_before_us: u64) -> StoreResult<Cursor> {
        let end = self.end().await?;
        let since_us = end.at_us.saturating_sub(ago.as_micros() as u64).max(not_before_us);
        Ok(Cursor { passed: self.by_lane(self.tables.log_starts(since_us).await?), ..end.cursor })
    }

    /// Up to `limit` writes after a cursor. It returns as soon as there are any, and otherwise when `wait` is over.
    pub async fn read(&self, from: &Cursor, limit: usize, wait: Duration, is_wanted: Filter<'_>) -> StoreResult<Page> {
        let (began_at, mut end) = (Instant::now(), self.end().await?);
        let mut page = self.step(from, &end, limit, limit, is_wanted).await?;
        while page.passages.is_empty()
            && began_at.elapsed() < if page.has_more { wait.max(SEARCH_TIME) } else { wait }
            && !self.is_closing.load(Relaxed)
        {
            let mut breadth = MOST_PER_STEP;
            if !page.has_more {
                let paused_at = Instant::now();
                sleep(LOOK_EVERY).await;
                (end, breadth) = (self.end_since(paused_at).await?, limit);
            }
            page = self.step(&page.next, &end, breadth, limit, is_wanted).await?;
        }
        Ok(page)
    }

    /// The same page again, from its two cursors.
    pub async fn read_again(&self, first: &Cursor, next: &Cursor, is_wanted: Filter<'_>) -> StoreResult<Page> {
        let end = self.end().await?;
        check(next, &end.cursor)?;
        let page =
            self.step(first, &End { cursor: next.clone(), ..*end }, MOST_PER_STEP, usize::MAX, is_wanted).await?;
        let as_of_us = page.passages.iter().map(|passage| passage.committed_us).min().unwrap_or(0);
        Ok(Page { next: next.clone(), as_of_us, ..page })
    }

    /// Answers those who wait, so that a server can stop.
    pub fn close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    async fn end_since(&self, since: Instant) -> StoreResult<Arc<End>> {
        let turn = timeout(TURN_PATIENCE, self.last_look.lock()).await;
        let mut last_look = turn.map_err(|_| StoreError::TimedOut(self.tables.breaker().store))?;
        if let Some((_, end)) = last_look.as_ref().filter(|(began_at, _)| *began_at > since) {
            return Ok(end.clone());
        }
        let (began_at, mut heads) = (Instant::now(), self.tables.log_heads().await?);
        if !heads.settings.is_feed_on() {
            // An origin without the section has started since this one did.
            self.journal.switch(Some(true)).await?;
            heads = self.tables.log_heads().await?;
        }
        let setting = |name| heads.settings.get(name).unwrap_or(0);
        let (deployment, era) = (setting(Settings::DEPLOYMENT), heads.settings.feed_era());
        let cursor = Cursor { deployment, era, turn: 0, passed: self.by_lane(heads.numbers) };
        let end = Arc::new(End { cursor, at_us: heads.now_us, forgotten: setting(Settings::FORGOTTEN) });
        Ok(last_look.insert((began_at, end)).1.clone())
    }

    fn by_lane(&self, numbers: Vec<(Lane, u64)>) -> Vec<u64> {
        let numbers = std::collections::BTreeMap::from_iter(numbers);
        self.lanes.all().map(|lane| numbers.get(&lane).copied().unwrap_or(0)).collect()
    }

    /// Passes up to `breadth` writes, and keeps up to `limit`.
    async fn step(
        &self,
        from: &Cursor,
        end: &End,
        breadth: usize,
        limit: usize,
        is_wanted: Filter<'_>,
    ) -> StoreResult<Page> {
        check(from, &end.cursor)?;
        let stretches = plan(from, &end.cursor, breadth.min(MOST_PER_STEP));
        let mut rows = grouped(self.rows(&stretches).await?.into_iter().map(|stored| (stored.row.lane, stored)));
        let (mut passages, mut next, mut room, mut oldest_us) = (Vec::new(), from.clone(), limit, end.at_us);
        for (lane, stretch) in stretches {
            let (mut rows, passed) = (rows.remove(&lane).unwrap_or_default(), &mut next.passed[usize::from(lane)]);
            rows.sort_unstable_by_key(|stored| stored.number);
            for stored in rows {
                let (mut passage, mut number) = (stored.passage()?, stored.number.saturating_sub(stored.row.size));
                passage.writes.retain(|write| {
                    number += 1;
                    let is_next = number == *passed + 1 && number <= stretch.end && room > 0;
                    let is_kept = is_next && is_wanted(&passage.made, write);
                    (*passed, room) = (*passed + u64::from(is_next), room - usize::from(is_kept));
                    is_kept
                });
                oldest_us = oldest_us.min(passage.committed_us);
                passages.extend((!passage.writes.is_empty()).then_some(passage));
            }
            next.turn = (lane + 1) % self.lanes.count();
            if room == 0 {
                break;
            }
            if *passed < stretch.end {
                return Err(StoreError::Gone(
                    "changes after the cursor have passed changes.retention, and are gone".into(),
                ));
            }
        }
        let has_more = next.passed != end.cursor.passed;
        Ok(Page {
            passages,
            first: from.clone(),
            next,
            has_more,
            as_of_us: if has_more { oldest_us } else { end.at_us },
        })
    }

    async fn rows(&self, stretches: &[(Lane, Range<u64>)]) -> StoreResult<Vec<StoredLogRow>> {
        if stretches.is_empty() {
            return Ok(Vec::new());
        }
        let _turn =
            timeout(TURN_PATIENCE, self.turns.acquire()).await.map_err(|_| StoreError::Busy("the change feed"))?;
        self.tables.log_rows(stretches).await
    }
}

fn check(cursor: &Cursor, end: &Cursor) -> StoreResult<()> {
    let cause = if (cursor.deployment, cursor.passed.len()) != (end.deployment, end.passed.len()) {
        "the cursor is from another deployment"
    } else if cursor.era != end.era {
        "the feed has been off since the cursor was given out"
    } else if cursor.passed.iter().zip(&end.passed).any(|(passed, head)| passed > head) {
        "the cursor is beyond the feed's end, so the database has lost commits or was restored"
    } else {
        return Ok(());
    };
    Err(StoreError::Gone(cause.into()))
}

/// What to read of each lane, in turn, for up to `breadth` writes.
fn plan(from: &Cursor, end: &Cursor, breadth: usize) -> Vec<(Lane, Range<u64>)> {
    let (lanes, mut left) = (from.passed.len(), breadth as u64);
    let stretches = (0..lanes).map(|step| (usize::from(from.turn) + step) % lanes).filter_map(|lane| {
        let passed = from.passed[lane];
        let taken = (end.passed[lane] - passed).min(MOST_PER_LANE).min(left);
        left -= taken;
        (taken > 0).then_some((lane as Lane, passed..passed + taken))
    });
    stretches.collect()
}

/// Removes what has passed the retention. With the feed off, that is all.
pub async fn trim_forever(tables: Arc<dyn LogTables>, retention: Option<Duration>) {
    let kept = retention.map_or(Duration::ZERO, |retention| retention + retention.min(GRACE));
    loop {
        sleep(retention.map_or(GRACE, |retention| retention.min(TRIM_EVERY))).await;
        let trim = async {
            let before_us = tables.now_us().await?.saturating_sub(clock::millis(kept) * 1_000);
            while tables.trim_log(before_us, ROWS_PER_TRIM).await? == ROWS_PER_TRIM {
                sleep(TRIM_PAUSE).await;
            }
            Ok(())
        };
        _ = trim.await.reported("trimming the change feed");
    }
}
