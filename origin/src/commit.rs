//! The one way from the protocol into the Ledger's likes, and all that follows a commit.
//!
//! | Changes come from | Repairs in the transaction | Merged into the LiveTier | Totals | Events |
//! |---|---|---|---|---|
//! | a caller who waits | yes | those that it may lack | marked | those that it may lack |
//! | an outbox | if no replica has them | | refreshed | |
//! | the topic | | yes, or else repaired | refreshed | |
//! | the reconciler | yes | yes | refreshed | |
//! | a file, or another format | yes | by the repairs | by the repairs | |
//!
//! Every commit also queues its subjects' roll-ups. With no LiveTier there is nothing to repair.

use std::sync::Arc;

use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use tokio::time::Instant;

use crate::counts::{RollUp, Totals};
use crate::events::EventTopic;
use crate::ledger::{Fact, Ledger, Merged, Merging, Purpose, Repairs};
use crate::live::LiveLikes;
use crate::model::{Repair, SliceChanges};
use crate::support::StoreResult;

pub struct Committer {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveLikes>,
    pub topic: Option<Arc<dyn EventTopic>>,
    pub totals: Arc<Totals>,
    pub roll_up: Arc<RollUp>,
}

/// Where changes come from, which says what the LiveTier may lack of them.
pub enum Cause {
    /// For each group and change: `None` if the LiveTier has taken it, and otherwise until when its caller waits.
    Callers(Vec<Vec<Option<Instant>>>),
    /// What no replica has, a failover could take from Redis after the Ledger has committed it.
    Outbox {
        is_replicated: bool,
    },
    /// Since these left their outboxes, Redis may have been wiped, and have loaded their subjects without them.
    Topic,
    Reconciler,
    Import,
}

impl Committer {
    /// No two groups may be of one slice. After an error any of them may have been committed, and all can be repeated.
    pub async fn commit(&self, groups: &[SliceChanges], cause: Cause) -> StoreResult<Vec<Merged>> {
        let merged = self.ledger.merge(groups, self.merging(&cause)).await?;
        self.roll_up.wake();
        let applied = || merged.iter().map(|merged| &merged.applied).filter(|group| !group.changes.is_empty());
        let subjects = || applied().map(|group| group.subject.clone()).collect();
        match cause {
            Cause::Callers(waits) => {
                let unseen = merged.iter().zip(waits).filter(|(_, waits)| waits.iter().any(Option::is_some));
                self.show(unseen.map(|(merged, _)| merged.applied.clone()).collect()).await;
            }
            // The origin that took these likes may have died before it recomputed their totals.
            Cause::Outbox { .. } => self.refresh_totals(subjects(), Repairs::default()).await?,
            Cause::Topic | Cause::Reconciler => {
                let groups: Vec<_> = applied().cloned().collect();
                let results = groups.iter().zip(self.live.merge(&groups).await);
                let unsettled = results.filter(|(_, result)| !result.as_ref().is_ok_and(|done| done.is_settled()));
                self.refresh_totals(subjects(), Repairs::of_likes(unsettled.map(|(group, _)| group))).await?;
            }
            Cause::Import => {}
        }
        Ok(merged)
    }

    /// Sets imported totals.
    pub async fn commit_bases(&self, bases: &[(Subject, u64)]) -> StoreResult<()> {
        let facts: Vec<_> = bases.iter().map(|(subject, base)| Fact::Base(subject.clone(), *base)).collect();
        let stale = bases.iter().filter(|_| self.live.is_shared()).map(|(subject, _)| self.repair_of_total(subject));
        self.ledger.merge_facts(&facts, self.ledger.now_us().await?, Repairs::new(stale)).await
    }

    /// For changes that have been committed, and that the LiveTier turns out to have lost.
    pub async fn repair(&self, groups: impl Iterator<Item = &SliceChanges>) -> StoreResult<()> {
        self.record(Repairs::of_likes(groups)).await
    }

    fn merging(&self, cause: &Cause) -> Merging {
        let is_repaired = !matches!(cause, Cause::Topic | Cause::Outbox { is_replicated: true });
        let how = Merging { repair: is_repaired && self.live.is_shared(), ..Merging::in_background() };
        match cause {
            Cause::Callers(waits) => Merging { purpose: Purpose::Likes, restamp_until: waits.clone(), ..how },
            Cause::Topic => Merging { is_replay: true, ..how },
            _ => how,
        }
    }

    /// A load may have finished since the LiveTier was asked. The repair would mend that, but the user's next read
    /// must not have to wait for it.
    async fn show(&self, unseen: Vec<SliceChanges>) {
        self.live.merge(&unseen).await;
        self.totals.mark_changed(unseen.iter().map(|group| &group.subject));
        if let Some(topic) = &self.topic {
            topic.announce(&unseen);
        }
    }

    /// Those that may still be old afterwards are recorded as repairs, together with some others.
    pub async fn refresh_totals(&self, subjects: Vec<Subject>, mut repairs: Repairs) -> StoreResult<()> {
        repairs.entries.extend(Repairs::new(self.totals.refresh_or_repair(subjects).await).entries);
        self.record(repairs).await
    }

    fn repair_of_total(&self, subject: &Subject) -> (Lane, Repair) {
        (self.live.lanes().home_of(subject), Repair::Total(subject.clone()))
    }

    async fn record(&self, repairs: Repairs) -> StoreResult<()> {
        match repairs.entries.is_empty() {
            true => Ok(()),
            false => self.ledger.record_repairs(Purpose::Background, repairs).await,
        }
    }
}
