//! Puts the parts of an origin together.

use std::sync::Arc;

use crate::cache::{Parts, Policies};
use crate::config::Config;
use crate::counts::{Counts, Top, refresh_overdue};
use crate::hot::HotKeys;
use crate::http::Gate;
use crate::items::Items;
use crate::kafka;
use crate::likes::outbox::Relay;
use crate::likes::reconciler::Reconciler;
use crate::likes::{Loader, OwnLikes, Sweeper, Writer, expire_tombstones};
use crate::metrics::Metrics;
use crate::repairs::{Replayer, Restarts};
use crate::stores::Stores;
use crate::support::tasks::Tasks;

pub struct App {
    pub config: Config,
    pub stores: Stores,
    pub gate: Gate,
    pub writer: Writer,
    pub own_likes: OwnLikes,
    pub counts: Arc<Counts>,
    pub top: Top,
    pub items: Items,
    pub hot: Arc<HotKeys>,
    pub reconciler: Reconciler,
    pub metrics: Metrics,
}

impl App {
    pub async fn new(config: Config, stores: Stores) -> anyhow::Result<Arc<Self>> {
        let policies: Policies =
            config.namespaces.iter().map(|(ns, namespace)| (ns.clone(), namespace.policy())).collect();
        let bytes = |megabytes: u32| u64::from(megabytes) << 20;
        let (metrics, loader) = (Metrics::default(), Loader::new(stores.clone()));
        let hot = HotKeys::new(stores.redis.clone(), config.hot.clone());
        let counts = Counts::new(stores.clone(), hot.clone(), policies.clone(), bytes(config.cache.counts_mb));
        let cache = Parts {
            redis: stores.redis.clone(),
            behind: stores.behind.clone(),
            hot: hot.clone(),
            policies: policies.clone(),
            memory_bytes: bytes(config.cache.items_mb),
        };
        let app = Arc::new(Self {
            gate: Gate::new(&config)?,
            writer: Writer::new(stores.clone(), loader.clone(), counts.clone(), &config.likes, metrics.likes.clone()),
            own_likes: OwnLikes { stores: stores.clone(), loader },
            top: Top::new(stores.database.clone(), policies),
            items: Items::start(&config, stores.clone(), cache).await?,
            reconciler: Reconciler {
                stores: stores.clone(),
                totals: counts.totals.clone(),
                tombstone_ttl: config.likes.tombstone_ttl,
            },
            counts,
            hot,
            metrics,
            stores,
            config,
        });
        // No request may be answered from a lane before it has been checked.
        app.restarts().look().await;
        Ok(app)
    }

    fn restarts(&self) -> Restarts {
        Restarts {
            stores: self.stores.clone(),
            totals: self.counts.totals.clone(),
            items: self.items.cache.clone(),
            namespaces: self.config.namespaces.keys().cloned().collect(),
        }
    }

    /// Everything that an origin does besides answering. Every origin does all of it.
    pub fn background_work(&self) -> Tasks {
        let (stores, totals, likes) = (|| self.stores.clone(), || self.counts.totals.clone(), &self.config.likes);
        let mut tasks = Tasks::default();
        tasks.spawn(totals().run());
        tasks.spawn(refresh_overdue(stores().redis, totals()));
        let (relayed, produced) = (self.metrics.relayed.clone(), self.metrics.kafka_produced.clone());
        tasks.spawn(Relay { stores: stores(), totals: totals(), relayed, produced }.run());
        match &self.stores.kafka {
            Some(kafka) => kafka.spawn_work(&mut tasks, &self.stores, &self.counts.totals, &self.metrics),
            None => tasks.spawn(kafka::warn_of_leftovers(stores().redis)),
        }
        tasks.spawn(stores().behind.watch(stores().database));
        let retired = self.metrics.repairs_retired.clone();
        tasks.spawn(Replayer { stores: stores(), totals: totals(), items: self.items.cache.clone(), retired }.run());
        tasks.spawn(self.restarts().run());
        tasks.spawn(Sweeper { redis: stores().redis, config: likes.clone(), swept: self.metrics.swept.clone() }.run());
        tasks.spawn(expire_tombstones(stores(), likes.tombstone_ttl));
        tasks.spawn(self.reconciler.clone().run_every(likes.reconcile_every));
        tasks.spawn(self.items.keep_filters());
        tasks.spawn(self.hot.clone().run());
        let counts = self.counts.clone();
        tasks.spawn(self.hot.clone().keep_warm(move |subjects| counts.refresh_ahead(subjects)));
        tasks
    }
}
