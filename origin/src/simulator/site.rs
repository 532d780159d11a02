//! A deployment: its stores, and the origins that run on them.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lanes;
use seawall_shared::register::Value;
use tokio::sync::oneshot;

use super::history::Recorder;
use super::regions::Membership;
use crate::app::{App, Core};
use crate::config::{Ack, Config};
use crate::ledger::Ledger;
use crate::live::{LiveTier, NoLiveTier};
use crate::model::Vocabulary;
use crate::stores::simulated::{Cluster, SimulatedRedis};
use crate::stores::sqlite::Role;
use crate::stores::sqlite::simulated::Database;
use crate::support::simulation::{Host, Server};
use crate::support::tasks;

/// Every call to a store takes up to this long each way, when all is well.
pub const USUAL_DELAY_MS: u64 = 2;
/// One for each reaction, so that a tally tells how many users have chosen each.
pub const VALUES: [Value; 3] = [Value::PLAIN, Value::new(1, 1), Value::new(2, 5)];

#[derive(Clone, Debug)]
pub struct Shape {
    /// For each origin, how far its clock is ahead.
    pub skews_ms: Vec<i64>,
    pub lanes: Lanes,
    /// 0 for a site with no Redis.
    pub primaries: usize,
    pub has_replicas: bool,
    pub ack: Ack,
    /// Whether slices are swept after a second, and keys get hot at a few reads.
    pub is_restless: bool,
    /// Whether one subject starts with slices that are too large to load at once.
    pub has_crowd: bool,
    pub has_reactions: bool,
}

impl Shape {
    pub fn at_random(fits: impl Fn(&Self) -> bool) -> Self {
        let one_in = |cases| fastrand::u8(..cases) == 0;
        let draw = || {
            let most_skew_ms = if one_in(4) { 1_000 } else { 0 };
            let primaries = if one_in(12) { 0 } else { fastrand::usize(1..=2) };
            Self {
                skews_ms: (0..if one_in(4) { 3 } else { 2 })
                    .map(|_| fastrand::i64(-most_skew_ms..=most_skew_ms))
                    .collect(),
                lanes: Lanes::try_from(fastrand::u16(2..=4)).unwrap(),
                primaries,
                has_replicas: primaries > 0 && !one_in(5),
                ack: if one_in(3) { Ack::Database } else { Ack::Replica },
                is_restless: one_in(2),
                has_crowd: one_in(16),
                has_reactions: one_in(2),
            }
        };
        std::iter::repeat_with(draw).find(fits).unwrap()
    }

    /// Whether a like is acknowledged while the Ledger takes none.
    pub fn queues_likes(&self) -> bool {
        self.has_replicas && self.ack == Ack::Replica
    }

    /// What a like can say.
    pub fn values(&self) -> &'static [Value] {
        &VALUES[..if self.has_reactions { VALUES.len() } else { 1 }]
    }

    fn config(&self, more: &str) -> Config {
        let ack = if self.ack == Ack::Database { "database" } else { "replica" };
        let restless = if self.is_restless { "likes.idle_time = '1s'\nhot.threshold = 4" } else { "" };
        let lanes = self.lanes.count();
        let reactions = if self.has_reactions { "reactions = ['up', 'down', 'clap']\nmax_amount = 5" } else { "" };
        let likes = format!("likes.ack = '{ack}'\nlikes.lanes = {lanes}\n{restless}");
        let text = format!("sqlite.path = 'none'\n{likes}\n{more}\n[namespaces.posts]\n{reactions}");
        Config::parse(&text, []).unwrap()
    }
}

pub fn post(id: impl AsRef<str>) -> Subject {
    Subject::parse("posts", id.as_ref()).unwrap()
}

#[derive(Clone)]
pub struct Origin {
    pub host: Arc<Host>,
    pub app: Arc<App>,
}

impl Origin {
    /// Runs a request in this origin's process. `None` if that dies first.
    pub async fn ask<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        self.host.clone().run(request).await
    }
}

#[derive(Clone)]
pub struct Site(Arc<Parts>);

pub struct Parts {
    pub shape: Shape,
    pub database: Arc<Database>,
    pub cluster: Arc<Cluster>,
    /// The Ledger as an onlooker sees it, whatever the fault.
    pub truth: Arc<dyn Ledger>,
    pub history: Recorder,
    membership: Option<Membership>,
    /// `None` while one is starting again.
    origins: Mutex<Vec<Option<Origin>>>,
}

impl Deref for Site {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Site {
    pub async fn start(shape: Shape, membership: Option<Membership>) -> Self {
        let database = Database::new(shape.lanes);
        let site = Self(Arc::new(Parts {
            cluster: Cluster::new(shape.lanes, shape.primaries, shape.has_replicas, fastrand::usize(2..8)),
            truth: database.connect_directly().await,
            history: Recorder::default(),
            origins: vec![None; shape.skews_ms.len()].into(),
            membership,
            database,
            shape,
        }));
        site.history.note(format!("{:?}", site.shape));
        site.servers().for_each(|server| server.condition().delay_ms = USUAL_DELAY_MS);
        for number in 0..site.shape.skews_ms.len() {
            site.start_origin(number).await;
        }
        site
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.cluster.nodes.iter().map(|node| &node.server).chain([&self.database.server])
    }

    pub fn origins(&self) -> Vec<Origin> {
        self.origins.lock().iter().flatten().cloned().collect()
    }

    /// Only one origin is ever away.
    pub fn any_origin(&self) -> Origin {
        fastrand::choice(self.origins()).unwrap()
    }

    pub fn kill_origin(&self, number: usize) {
        self.origins.lock()[number].take().unwrap().host.kill();
    }

    /// Does what `seawall serve` does, and returns when the origin would listen.
    pub async fn start_origin(&self, number: usize) {
        let (site, host, (ready, app)) =
            (self.clone(), Host::new(number, self.shape.skews_ms[number]), oneshot::channel());
        let serve = async move {
            let changes = site.membership.as_ref().map(Membership::config).unwrap_or_default();
            let (config, lanes) = (site.shape.config(&changes), site.shape.lanes);
            let live: Arc<dyn LiveTier> = match site.shape.primaries {
                0 => Arc::new(NoLiveTier::new(lanes)),
                _ => SimulatedRedis::connect(&site.cluster).await,
            };
            let core =
                Core::assemble(&config, Role::Server, site.database.connect().await, live, None, Vocabulary::default());
            core.open_ledger().await.unwrap().unwrap();
            let app = App::new(config, core).await.unwrap();
            let mut background = app.background_work();
            site.membership.iter().for_each(|membership| membership.follow_the_others(&app.core, &mut background));
            _ = ready.send(app);
            site.history.note_panic(background.panicked().await.to_string());
        };
        host.enter(|| tasks::spawn(serve));
        let app = app.await.unwrap();
        self.origins.lock()[number] = Some(Origin { host, app });
    }
}
