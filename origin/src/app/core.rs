//! The parts that every command which touches likes needs, each wired to what it uses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};

use super::stores;
use crate::cache::Parts;
use crate::changes::Feed;
use crate::commit::Committer;
use crate::config::Config;
use crate::counts::{Counts, RollUp};
use crate::events::EventTopic;
use crate::facts::Facts;
use crate::hot::HotKeys;
use crate::jobs::Jobs;
use crate::ledger::{Journal, Ledger, Settings};
use crate::likes::{Consumer, Drain};
use crate::live::{Doubts, LiveTier};
use crate::metrics::Metrics;
use crate::model::{Policies, Vocabulary};
use crate::stores::sqlite::Role;
use crate::support::pace::Pace;
use crate::support::tasks::Tasks;
use crate::support::{Reported, StoreResult};
use crate::upkeep::reconciler::Reconciler;
use crate::upkeep::{RepairWatch, kafka_marks};

/// A server that is away fails sooner, by its own time limits.
const OPEN_PATIENCE: Duration = Duration::from_secs(60);

pub struct Core {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveTier>,
    pub topic: Option<Arc<dyn EventTopic>>,
    pub feed: Option<Arc<Feed>>,
    pub policies: Policies,
    pub facts: Arc<Facts>,
    pub doubts: Arc<Doubts>,
    pub hot: Arc<HotKeys>,
    pub counts: Arc<Counts>,
    pub committer: Arc<Committer>,
    pub drain: Drain,
    pub jobs: Arc<Jobs>,
    pub repair_watch: RepairWatch,
    pub reconciler: Reconciler,
    pub metrics: Metrics,
    /// The config's key for the database, for messages.
    ledger_key: &'static str,
    role: Role,
}

impl Core {
    /// The Ledger stays shut until [`Self::open_ledger`] has succeeded.
    pub async fn connect(config: &Config, role: Role) -> anyhow::Result<Arc<Self>> {
        let (ledger, vocabulary) = (stores::ledger(config, role)?, Vocabulary::default());
        let topic = match &config.kafka {
            Some(kafka) => Some(stores::topic(kafka, vocabulary.clone()).await.context("kafka")?),
            None => None,
        };
        Ok(Self::assemble(config, role, ledger, stores::live_tier(config).await?, topic, vocabulary))
    }

    pub fn assemble(
        config: &Config,
        role: Role,
        ledger: Arc<dyn Ledger>,
        live: Arc<dyn LiveTier>,
        topic: Option<Arc<dyn EventTopic>>,
        vocabulary: Vocabulary,
    ) -> Arc<Self> {
        let journal = Journal::new(ledger.clone(), live.lanes());
        let feed =
            config.changes.clone().map(|changes| Feed::new(changes, &config.likes, ledger.clone(), journal.clone()));
        let facts = Facts::new(ledger.clone(), journal.clone(), vocabulary, config.reactions());
        let doubts = Arc::<Doubts>::default();
        let hot = HotKeys::new(live.clone(), config.hot.clone());
        let (policies, memory_bytes) = (config.policies(), u64::from(config.cache.counts_mb) << 20);
        let parts = Parts {
            live: live.clone(),
            doubts: doubts.clone(),
            hot: hot.clone(),
            policies: policies.clone(),
            memory_bytes,
        };
        let counts = Counts::new(ledger.clone(), facts.clone(), parts);
        let roll_up = RollUp::new(ledger.clone(), facts.clone(), live.lanes());
        let committer = Arc::new(Committer {
            ledger: ledger.clone(),
            live: live.clone(),
            topic: topic.clone(),
            journal,
            facts: facts.clone(),
            counts: counts.clone(),
            roll_up: roll_up.clone(),
            ack: config.likes.ack,
            pace: Pace::new(64, 4_096, 16_384),
            failing: Default::default(),
        });
        let drain = Drain { outboxes: live.clone(), queues: ledger.clone(), topic: topic.clone() };
        let reconciler = Reconciler {
            ledger: ledger.clone(),
            live: live.clone(),
            drain: drain.clone(),
            committer: committer.clone(),
            roll_up,
            publisher: counts.publisher.clone(),
            tombstone_ttl: config.likes.tombstone_ttl,
        };
        let repair_watch = RepairWatch { queues: ledger.clone(), doubts: doubts.clone(), due: Default::default() };
        let (metrics, ledger_key) =
            (Metrics::default(), if config.mysql.is_some() { "mysql.url" } else { "sqlite.path" });
        Arc::new(Self {
            ledger,
            live,
            topic,
            feed,
            policies,
            facts,
            doubts,
            hot,
            counts,
            jobs: Jobs::new(committer.clone(), drain.clone()),
            committer,
            drain,
            repair_watch,
            reconciler,
            metrics,
            ledger_key,
            role,
        })
    }

    /// For a command that cannot do without the Ledger.
    pub async fn connect_now(config: &Config) -> anyhow::Result<Arc<Self>> {
        let core = Self::connect(config, Role::Tool).await?;
        core.open_ledger().await?.context(core.ledger_key)?;
        Ok(core)
    }

    /// Checks the schema and the shape before anything is written. The outer error is final; the inner one says that
    /// the database is away.
    pub async fn open_ledger(&self) -> anyhow::Result<StoreResult<()>> {
        let verify = async {
            let fits = Settings::verify(&*self.ledger, self.live.lanes(), self.live.is_shared()).await?;
            if fits.is_ok() {
                // A command whose config lacks the section must neither end the feed nor leave a gap in it.
                let is_on = self.feed.is_some();
                self.committer.journal.switch((is_on || self.role == Role::Server).then_some(is_on)).await?;
            }
            Ok(fits)
        };
        match self.ledger.breaker().within(OPEN_PATIENCE, verify).await {
            Ok(fits) => fits.map_err(|cause| anyhow!(cause))?,
            Err(error) if error.is_outage() => return Ok(Err(error)),
            Err(error) => return Err(error).context(self.ledger_key),
        }
        self.ledger.clone().open().await;
        _ = self.facts.catch_up().await.reported("reading aliases, bans and reactions");
        if self.live.is_shared() {
            self.repair_watch.look(&mut Vec::new()).await;
        }
        Ok(Ok(()))
    }

    /// What every process that commits likes does in the background. With `consume` it joins Kafka's consumer group.
    pub fn background_work(&self, consume: bool) -> Tasks {
        let mut tasks = Tasks::default();
        tasks.spawn(self.facts.clone().run());
        tasks.spawn(self.committer.roll_up.clone().run());
        if self.live.is_shared() {
            tasks.spawn(self.repair_watch.clone().run());
        }
        if let Some(topic) = self.topic.clone() {
            tasks.spawn(kafka_marks::keep(topic.clone(), self.live.clone()));
            if consume {
                let (ledger, committer, lanes) = (self.ledger.clone(), self.committer.clone(), self.live.lanes());
                tasks.spawn(
                    Consumer { topic, ledger, committer, lanes, consumed: self.metrics.kafka_consumed.clone() }.run(),
                );
            }
        }
        tasks
    }
}
