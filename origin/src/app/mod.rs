//! Puts the parts of an origin together.

pub mod activity;
mod core;
mod followers;
pub mod scrape;
pub mod status;
mod stores;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use self::activity::Activity;
pub use self::core::Core;
pub use self::stores::ledger;
use crate::auth::Authorizer;
use crate::cache::Parts;
use crate::changes::trim_forever;
use crate::config::Config;
use crate::counts::Top;
use crate::items::{Auditor, Followers, Items};
use crate::likes::lists::Lists;
use crate::likes::{Loader, OwnLikes, Pages, Relay, Steps, Writer};
use crate::support::Reported;
use crate::support::tasks::Tasks;
use crate::upkeep::set_aside::SetAside;
use crate::upkeep::{Losses, Mender, Replayer, Sweeper, Tombstones, kafka_marks};

const FIRST_MEND: Duration = Duration::from_secs(2);

/// A request is answered by one `App` from start to end. A reload makes a new one, which shares all the working parts.
pub struct App {
    pub config: Config,
    pub auth: Authorizer,
    pub core: Arc<Core>,
    pub writer: Arc<Writer>,
    pub own_likes: Arc<OwnLikes>,
    pub top: Arc<Top>,
    pub items: Arc<Items>,
    pub followers: Arc<Followers>,
    pub activity: Arc<Activity>,
}

impl App {
    pub async fn new(config: Config, core: Arc<Core>) -> anyhow::Result<Arc<Self>> {
        let Core { ledger, live, facts, doubts, counts, .. } = &*core;
        _ = facts.declare_weights().await.reported("recording the reactions' weights");
        let loader = Loader::new(live.clone(), ledger.clone());
        let steps = Steps {
            live: live.clone(),
            ledger: ledger.clone(),
            doubts: doubts.clone(),
            loader: loader.clone(),
            committer: core.committer.clone(),
            counts: counts.clone(),
            ack: config.likes.ack,
            lane_limit: config.likes.outbox_limit.get().div_ceil(live.lanes().count().into()),
            metrics: core.metrics.likes.clone(),
            searching: Arc::default(),
        };
        let cache = Parts {
            live: live.clone(),
            doubts: doubts.clone(),
            hot: core.hot.clone(),
            policies: core.policies.clone(),
            memory_bytes: u64::from(config.cache.items_mb) << 20,
        };
        let own_likes = OwnLikes {
            live: live.clone(),
            ledger: ledger.clone(),
            doubts: doubts.clone(),
            facts: facts.clone(),
            loader,
            pages: Pages::new(live.clone(), ledger.clone()),
        };
        let writer = Arc::new(Writer::new(steps));
        let items = Arc::new(Items::new(ledger.clone(), stores::sources(&config, |_, _| None).await?, cache));
        let app = Arc::new(Self {
            auth: Authorizer::new(&config, None)?,
            own_likes: Arc::new(own_likes),
            top: Arc::new(Top::new(ledger.clone(), facts.clone(), core.policies.clone())),
            followers: Followers::new(items.clone(), stores::logs(&config).await?),
            activity: Activity::new(core.clone(), writer.clone(), items.clone()),
            writer,
            items,
            core,
            config,
        });
        // No request may be answered from a lane before it has been checked. The mending goes on later if it takes long.
        let losses = app.losses();
        _ = tokio::time::timeout(FIRST_MEND, losses.check(tokio::time::Instant::now())).await;
        app.core.counts.publisher.round().await;
        Ok(app)
    }

    /// Nothing changes unless all of `config` can be used.
    pub async fn reloaded(&self, config: Config) -> anyhow::Result<Arc<Self>> {
        let auth = Authorizer::new(&config, Some(&self.auth))?;
        let running = self.items.sources.load_full();
        let sources = stores::sources(&config, |ns, source| {
            running.get(ns).filter(|_| self.config.namespaces[ns].source.as_ref() == Some(source)).cloned()
        });
        let (sources, logs) = (sources.await?, stores::logs(&config).await?);
        self.core.facts.declare(config.reactions()).await.context("recording the reactions")?;
        self.items.sources.store(Arc::new(sources));
        self.followers.replace(logs);
        self.core.policies.replace(&config.policies());
        Ok(Arc::new(Self {
            config,
            auth,
            core: self.core.clone(),
            writer: self.writer.clone(),
            own_likes: self.own_likes.clone(),
            top: self.top.clone(),
            items: self.items.clone(),
            followers: self.followers.clone(),
            activity: self.activity.clone(),
        }))
    }

    pub fn lists(&self) -> Lists<'_> {
        Lists { ledger: &*self.core.ledger, facts: &self.core.facts }
    }

    fn losses(&self) -> Losses {
        let Core { ledger, live, doubts, committer, counts, .. } = &*self.core;
        let mender = Mender {
            ledger: ledger.clone(),
            live: live.clone(),
            publisher: counts.publisher.clone(),
            roll_up: committer.roll_up.clone(),
            items: self.items.cache.clone(),
            policies: self.core.policies.clone(),
        };
        Losses { mender, doubts: doubts.clone(), looking: Default::default() }
    }

    /// Everything that an origin does besides answering. Every origin does all of it.
    pub fn background_work(&self) -> Tasks {
        let (core, likes) = (&*self.core, &self.config.likes);
        let (ledger, live, publisher) =
            (|| core.ledger.clone(), || core.live.clone(), || core.counts.publisher.clone());
        let mut tasks = core.background_work(self.config.kafka.as_ref().is_some_and(|kafka| kafka.consume));
        tasks.spawn(
            Tombstones { ledger: ledger(), live: live(), drain: core.drain.clone(), ttl: likes.tombstone_ttl }.run(),
        );
        tasks.spawn(core.reconciler.clone().run_every(likes.reconcile_every));
        tasks.spawn(trim_forever(ledger(), self.config.changes.as_ref().map(|changes| changes.retention)));
        tasks.spawn(core.jobs.clone().run());
        tasks.spawn(core.hot.clone().run());
        tasks.spawn(self.activity.clone().run());
        let counts = core.counts.clone();
        tasks.spawn(core.hot.clone().keep_warm(move |subjects| counts.refresh_ahead(subjects)));
        tasks
            .spawn(SetAside { queues: ledger(), committer: core.committer.clone(), doubts: core.doubts.clone() }.run());
        if !core.live.is_shared() {
            return tasks;
        }

        tasks.spawn(publisher().run());
        let relay = Relay {
            outboxes: live(),
            ledger: ledger(),
            topic: core.topic.clone(),
            committer: core.committer.clone(),
            relayed: core.metrics.relayed.clone(),
            produced: core.metrics.kafka_produced.clone(),
        };
        tasks.spawn(relay.run());
        if core.topic.is_none() {
            tasks.spawn(kafka_marks::warn_of_leftovers(live()));
        }
        let (items, retired) = (self.items.cache.clone(), core.metrics.repairs_retired.clone());
        let replayer = Replayer { ledger: ledger(), live: live(), publisher: publisher(), items, retired };
        tasks.spawn(replayer.run(core.repair_watch.due.subscribe()));
        tasks.spawn(self.losses().run());
        tasks.spawn(Sweeper { live: live(), config: likes.clone(), swept: core.metrics.swept.clone() }.run());
        tasks.spawn(self.items.keep_filters());
        tasks.spawn(self.followers.clone().run());
        tasks.spawn(Auditor::new(self.items.clone()).run());
        tasks
    }
}
