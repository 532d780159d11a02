//! What every follower shares: one origin at a time runs it, under a lease, and its progress is kept in the Ledger.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::lanes::stable_hash;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::feed::{Feed, Filter, Page};
use crate::config::{Config, WebAddress};
use crate::ledger::{JobTable, Lease, Run};
use crate::model::Cursor;
use crate::support::{Reported, StoreError, StoreResult, jittered_ms, unique_token};

/// An origin that dies holds its followers up for this long.
const LEASE_LIFE: Duration = Duration::from_secs(3);
const CLAIM_EVERY: Duration = Duration::from_millis(400);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const SAVE_EVERY: Duration = Duration::from_millis(500);
/// A follower with nothing to do says that it is up to date this often.
pub(super) const WAIT: Duration = Duration::from_secs(1);
const ERROR_BYTES: usize = 400;

#[async_trait]
pub trait Follower: Send + Sync {
    /// The longest pause after a failure.
    const MOST_PAUSE: Duration;

    async fn follow(&self, tracker: &mut Tracker<'_>) -> StoreResult<Infallible>;
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum FollowerKind {
    Webhook,
    Kafka,
    Region,
}

impl FollowerKind {
    pub fn name(self) -> &'static str {
        ["webhook", "kafka", "region"][self as usize]
    }
}

/// A follower as the config has it.
pub struct Listed {
    pub kind: FollowerKind,
    /// Its key in the config.
    pub name: String,
    pub address: String,
    /// The name of its lease and its progress, which outlast its place in the list.
    pub job: String,
}

impl Listed {
    pub fn all(config: &Config) -> Vec<Self> {
        let Some(changes) = &config.changes else { return Vec::new() };
        let webhooks = changes.webhooks.iter().enumerate().map(|(place, hook)| Self::webhook(place, &hook.url));
        let regions = changes.follow.iter().enumerate().map(|(place, peer)| Self::region(place, &peer.url));
        webhooks.chain(Self::kafka(config)).chain(regions).collect()
    }

    pub fn webhook(place: usize, url: &WebAddress) -> Self {
        Self::on_the_web(FollowerKind::Webhook, "webhooks", place, url)
    }

    pub fn region(place: usize, url: &WebAddress) -> Self {
        Self::on_the_web(FollowerKind::Region, "follow", place, url)
    }

    pub fn kafka(config: &Config) -> Option<Self> {
        let (address, name) = (config.kafka.as_ref().filter(|kafka| kafka.produce)?.topic.clone(), "kafka".to_owned());
        Some(Self { kind: FollowerKind::Kafka, job: job_name(&name, &address), name, address })
    }

    fn on_the_web(kind: FollowerKind, list: &str, place: usize, url: &WebAddress) -> Self {
        Self { kind, name: format!("{list}[{place}]"), address: url.to_string(), job: job_name(list, url.expose()) }
    }
}

fn job_name(list: &str, address: &str) -> String {
    format!("{list}:{:016x}", stable_hash(address.as_bytes()))
}

/// A stored format, as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub cursor: Option<Cursor>,
    /// The end of a message that may have been delivered, and so must be sent again as it was.
    pub until: Option<Cursor>,
    /// Up to about when it has all.
    pub as_of_us: Option<u64>,
    /// Since it last got on.
    pub failures: u32,
    /// With its time.
    pub last_error: Option<(u64, String)>,
    /// When it last found changes gone that it had yet to read.
    pub missed_us: Option<u64>,
    /// The name of the region that it follows.
    pub region: Option<String>,
}

impl Progress {
    pub async fn read(jobs: &dyn JobTable, job: &str) -> StoreResult<Self> {
        let Some(run) = jobs.last_run(job).await? else { return Ok(Self::default()) };
        serde_json::from_str(&run.report)
            .map_err(|error| StoreError::Unreadable(jobs.breaker().store, error.to_string()))
    }

    pub async fn write(&self, jobs: &dyn JobTable, job: &str) -> StoreResult<()> {
        let report = serde_json::to_string(self).unwrap_or_default();
        jobs.record_run(job, Run { started_us: self.as_of_us.unwrap_or(0), report }).await
    }
}

/// The progress of the follower that this origin runs.
pub struct Tracker<'a> {
    pub progress: Progress,
    /// Where it is kept.
    pub names: Vec<String>,
    jobs: &'a dyn JobTable,
    /// When this origin started.
    started_at: Instant,
    saved_at: Instant,
}

impl Tracker<'_> {
    /// All before a cursor is done.
    pub async fn advance(&mut self, cursor: Cursor, as_of_us: u64) -> StoreResult<()> {
        let was_noteworthy = self.progress.until.take().is_some() || self.progress.failures > 0;
        (self.progress.cursor, self.progress.failures) = (Some(cursor), 0);
        self.progress.as_of_us = self.progress.as_of_us.max(Some(as_of_us));
        if was_noteworthy || self.saved_at.elapsed() >= SAVE_EVERY { self.save().await } else { Ok(()) }
    }

    pub async fn save(&mut self) -> StoreResult<()> {
        for name in &self.names {
            self.progress.write(self.jobs, name).await?;
        }
        self.saved_at = Instant::now();
        Ok(())
    }

    /// For a follower of this deployment's own feed. A new one begins where this origin did. One that has fallen out of
    /// the retention goes on with what is left.
    pub async fn next_page(&mut self, feed: &Feed, limit: usize, is_wanted: Filter<'_>) -> StoreResult<Page> {
        let Some(cursor) = &self.progress.cursor else {
            let cursor = feed.cursor_from(self.started_at.elapsed() + WAIT, 0).await?;
            self.progress.as_of_us = Some(self.jobs.now_us().await?);
            self.progress.cursor = Some(cursor.clone());
            self.save().await?;
            return feed.read(&cursor, limit, WAIT, is_wanted).await;
        };
        let page = match &self.progress.until {
            Some(until) => feed.read_again(cursor, until, is_wanted).await,
            None => feed.read(cursor, limit, WAIT, is_wanted).await,
        };
        if let Err(StoreError::Gone(_)) = page {
            (self.progress.cursor, self.progress.until) = (Some(feed.start().await?), None);
        }
        page
    }

    async fn note_failure(&mut self, error: &StoreError) -> StoreResult<()> {
        let (now_us, mut text) = (self.jobs.now_us().await?, error.to_string());
        text.truncate(text.floor_char_boundary(ERROR_BYTES));
        (self.progress.last_error, self.progress.failures) = (Some((now_us, text)), self.progress.failures + 1);
        if let StoreError::Gone(_) = error {
            self.progress.missed_us = Some(now_us);
        }
        self.save().await
    }
}

/// The lease is given up after each failure, since another origin may reach what this one cannot.
pub fn keep_following<F: Follower>(
    jobs: Arc<dyn JobTable>,
    Listed { name, job, .. }: Listed,
    follower: F,
) -> impl Future<Output = ()> {
    let (holder, started_at) = (unique_token(), Instant::now());
    async move {
        loop {
            let attempt = async {
                let progress = Progress::read(&*jobs, &job).await?;
                let mut tracker =
                    Tracker { progress, names: vec![job.clone()], jobs: &*jobs, started_at, saved_at: started_at };
                let Err(error) = follower.follow(&mut tracker).await;
                // It is tried many times a minute, and fails for one cause.
                if (tracker.progress.failures + 1).is_power_of_two() {
                    tracing::warn!(follower = name, %error, "failed at following changes");
                }
                tracker.note_failure(&error).await?;
                let pause = FIRST_PAUSE * 2u32.pow(tracker.progress.failures.min(16) - 1);
                sleep(pause.min(F::MOST_PAUSE)).await;
                Ok(())
            };
            let lease = Lease { job: &job, holder: &holder, life: LEASE_LIFE };
            _ = lease.hold(&*jobs, attempt).await.reported("keeping a follower's place");
            sleep(Duration::from_millis(jittered_ms(CLAIM_EVERY))).await;
        }
    }
}
