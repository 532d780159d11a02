//! The links between the regions, each of which can be cut in one direction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::NAMES;
use crate::app::Core;
use crate::changes::regions::answer;
use crate::remote::{Answer, Question, Region};
use crate::simulator::pause;
use crate::simulator::site::Site;
use crate::support::tasks::Tasks;
use crate::support::{StoreError, StoreResult};

#[derive(Default)]
pub struct Network {
    /// Those that have not been lost.
    sites: Mutex<BTreeMap<usize, Site>>,
    /// Pairs of which the first cannot ask the second.
    cuts: Mutex<BTreeSet<(usize, usize)>>,
}

impl Network {
    pub fn join(&self, number: usize, site: &Site) {
        self.sites.lock().insert(number, site.clone());
    }

    pub fn sites(&self) -> Vec<Site> {
        self.sites.lock().values().cloned().collect()
    }

    /// The last partition stays until [`Self::heal`].
    pub async fn partition_now_and_then(&self) {
        for _ in 0..fastrand::u8(1..=3) {
            pause(0..2_000).await;
            let pairs = (0..NAMES.len()).flat_map(|from| (0..NAMES.len()).map(move |to| (from, to)));
            let cuts = BTreeSet::from_iter(pairs.filter(|(from, to)| from != to && fastrand::u8(..3) > 0));
            self.sites()[0].history.note(format!("these links are cut: {cuts:?}"));
            *self.cuts.lock() = cuts;
            pause(500..6_000).await;
        }
    }

    pub fn heal(&self) {
        self.cuts.lock().clear();
    }

    pub fn lose(&self, number: usize) {
        let site = self.sites.lock().remove(&number).unwrap();
        site.history.note("it is lost");
        site.origins().iter().for_each(|origin| origin.host.kill());
    }

    /// The sites and the network hold each other.
    pub fn dissolve(&self) {
        self.sites.lock().clear();
    }
}

/// One region's place in a network.
pub struct Membership {
    pub number: usize,
    pub network: Arc<Network>,
}

impl Membership {
    pub fn config(&self) -> String {
        let others = NAMES.iter().filter(|name| **name != NAMES[self.number]);
        let follow = Vec::from_iter(others.map(|name| format!("{{ url = 'http://{name}', token = '{name:x<32}' }}")));
        format!("changes = {{ region = '{}', follow = [{}] }}", NAMES[self.number], follow.join(", "))
    }

    pub fn follow_the_others(&self, core: &Core, tasks: &mut Tasks) {
        let following = core.follow_regions(tasks, |peer| {
            let to = NAMES.iter().position(|name| peer.url.base().ends_with(name)).unwrap();
            Ok(Box::new(Line { network: self.network.clone(), from: self.number, to }))
        });
        following.unwrap();
    }
}

struct Line {
    network: Arc<Network>,
    from: usize,
    to: usize,
}

impl Line {
    async fn travel(&self) -> StoreResult<Site> {
        pause(20..120).await;
        let is_cut = self.network.cuts.lock().contains(&(self.from, self.to));
        let site = self.network.sites.lock().get(&self.to).cloned().filter(|_| !is_cut);
        if site.is_none() {
            pause(0..3_000).await;
        }
        site.ok_or(StoreError::TimedOut("the region"))
    }
}

#[async_trait]
impl Region for Line {
    async fn ask(&self, question: &Question) -> StoreResult<Answer> {
        let (origin, question) = (self.travel().await?.any_origin(), question.clone());
        let answered = tokio::spawn(async move {
            let core = &origin.app.core;
            origin.ask(answer(core.feed.as_ref().unwrap(), &core.committer, question)).await
        });
        let answered = answered.await.unwrap().unwrap_or(Err(StoreError::Down("the region")));
        self.travel().await.and(answered)
    }
}
