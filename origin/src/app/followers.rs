//! Wiring the followers of changes that a config lists.

use anyhow::Context;

use super::Core;
use crate::changes::regions::{Merger, RegionFollower};
use crate::changes::{Announcer, Listed, Notifier, keep_following};
use crate::config::{Config, FollowConfig};
use crate::remote::Region;
use crate::stores::web::{WebRegion, Webhook};
use crate::support::tasks::Tasks;

impl Core {
    pub fn start_followers(&self, config: &Config, tasks: &mut Tasks) -> anyhow::Result<()> {
        let Some(feed) = &self.feed else { return Ok(()) };
        for (place, hook) in feed.config.webhooks.iter().enumerate() {
            let endpoint = Box::new(Webhook::new(hook).context("changes.webhooks")?);
            let notifier = Notifier { feed: feed.clone(), facts: self.facts.clone(), config: hook.clone(), endpoint };
            tasks.spawn(keep_following(self.ledger.clone(), Listed::webhook(place, &hook.url), notifier));
        }
        if let Some((listed, topic)) = Listed::kafka(config).zip(self.topic.clone()) {
            let announcer = Announcer { feed: feed.clone(), topic, lanes: config.likes.lanes };
            tasks.spawn(keep_following(self.ledger.clone(), listed, announcer));
        }
        self.follow_regions(tasks, |peer| Ok(Box::new(WebRegion::new(peer).context("changes.follow")?)))
    }

    pub fn follow_regions(
        &self,
        tasks: &mut Tasks,
        connect: impl Fn(&FollowConfig) -> anyhow::Result<Box<dyn Region>>,
    ) -> anyhow::Result<()> {
        let Some(feed) = &self.feed else { return Ok(()) };
        for (place, peer) in feed.config.follow.iter().enumerate() {
            let merger = Merger { feed: feed.clone(), committer: self.committer.clone(), jobs: self.jobs.clone() };
            let follower = RegionFollower { region: connect(peer)?, merger };
            tasks.spawn(keep_following(self.ledger.clone(), Listed::region(place, &peer.url), follower));
        }
        Ok(())
    }
}
