//! The one way from the protocol into the Ledger's likes, and all that follows a commit.
//!
//! | Changes come from | Repairs in the transaction | Merged into the LiveTier | Events |
//! |---|---|---|---|
//! | a caller who waits | yes | those that it may lack, and published at once | those that it may lack |
//! | an outbox | if no replica has them | | |
//! | the topic, another region, or from being set aside | | yes, or else repaired | |
//! | the reconciler | yes | yes | |
//! | a request on all of a user's likes | yes | yes, and published at once | yes |
//! | a job that removes likes | yes | by the repairs | yes |
//! | a file, a merge, or another format | yes | by the repairs | |
//! | another deployment, while no origin runs | | | |
//!
//! Every commit also queues its subjects' roll-ups, and a merge into the LiveTier has their counts published. With no
//! LiveTier there is nothing to repair. With the change feed on, every commit but a copy's is logged, and the events come from
//! the log instead.

mod bases;
mod callers;
mod fences;
mod insist;

use std::sync::Arc;

use seawall_shared::ids::Subject;
use seawall_shared::register::Register;
use tokio::time::Instant;

use self::fences::Fenced;
pub use self::insist::insist;
use crate::config::Ack;
use crate::counts::{Counts, RollUp};
use crate::events::EventTopic;
use crate::facts::Facts;
use crate::ledger::{Hints, Journal, Ledger, Merged, Merging, Purpose, Queue, Repairs, stuck_rows};
use crate::live::LiveLikes;
use crate::model::{Change, Made, SliceChanges, Via, group_by_slice};
use crate::support::pace::{Failing, Pace};
use crate::support::{Defence, Reported, StoreResult, clock};

pub struct Committer {
    pub ledger: Arc<dyn Ledger>,
    pub live: Arc<dyn LiveLikes>,
    pub topic: Option<Arc<dyn EventTopic>>,
    pub journal: Arc<Journal>,
    pub facts: Arc<Facts>,
    pub counts: Arc<Counts>,
    pub roll_up: Arc<RollUp>,
    pub ack: Ack,
    pub pace: Pace,
    pub failing: Failing,
}

/// A slice costs the Ledger about as much as this many changes.
const SLICE_WEIGHT: usize = 8;

/// Where changes come from, which says what the LiveTier may lack of them.
#[derive(Clone)]
pub enum Cause {
    /// For each group and change: `None` if the LiveTier has taken it, and otherwise until when its caller waits.
    Callers(Vec<Vec<Option<Instant>>>),
    /// What no replica has, a failover could take from Redis after the Ledger has committed it.
    Outbox {
        is_replicated: bool,
        hints: Arc<Hints>,
    },
    /// From the topic, or from being set aside. Since these left their outboxes, Redis may have been wiped or swept,
    /// and have loaded their subjects without them.
    Replay(Via),
    /// With when they were first committed.
    Region(Made, u64),
    Reconciler,
    /// A request that changes many of a user's likes, and whose caller reads them next.
    Request(Via),
    Job,
    Import,
    Merge,
    /// The LiveTier is emptied before any origin uses it.
    Copy,
}

impl Cause {
    /// As what its writes are logged.
    fn made(&self) -> Option<Made> {
        Some(match self {
            Self::Callers(_) | Self::Outbox { .. } => Made::here(Via::Click),
            Self::Replay(via) | Self::Request(via) => Made::here(*via),
            Self::Region(made, _) => made.clone(),
            Self::Reconciler => Made::here(Via::Repair),
            Self::Job => Made::here(Via::Moderation),
            Self::Import => Made::here(Via::Import),
            Self::Merge => Made::here(Via::Merge),
            Self::Copy => return None,
        })
    }
}

impl Committer {
    /// No two groups may be of one slice. After an error any of them may have been committed, and all can be repeated.
    pub async fn commit(&self, groups: &[SliceChanges], cause: Cause) -> StoreResult<Vec<Merged>> {
        let Fenced { groups, turned, dropped } = self.fence(groups, &cause).await?;
        let merged = self.roll_up.follow(self.ledger.merge(&groups, self.merging(&cause))).await?;
        self.repair(turned.iter()).await?;
        self.record(Repairs::of_removals(&dropped)).await?;
        let applied = merged.iter().map(|merged| &merged.applied).filter(|group| !group.changes.is_empty());
        match cause {
            Cause::Callers(waits) => {
                let unseen = merged.iter().zip(waits).filter(|(_, waits)| waits.iter().any(Option::is_some));
                self.show(unseen.map(|(merged, _)| merged.applied.clone()).collect()).await;
            }
            Cause::Replay(_) | Cause::Region(..) | Cause::Reconciler => {
                let groups: Vec<_> = applied.cloned().collect();
                let results = groups.iter().zip(self.live.merge(&groups).await);
                let unsettled = results.filter(|(_, result)| !result.as_ref().is_ok_and(|done| done.is_settled()));
                self.repair(unsettled.map(|(group, _)| group)).await?;
            }
            Cause::Request(_) => self.show(applied.cloned().collect()).await,
            Cause::Job => self.announce(&groups),
            Cause::Outbox { .. } | Cause::Import | Cause::Merge | Cause::Copy => {}
        }
        Ok(merged)
    }

    pub async fn commit_rows(&self, rows: &[(Subject, Change)], cause: Cause) -> StoreResult<()> {
        self.commit(&self.grouped(rows), cause).await.map(drop)
    }

    /// Takes stored likes back, as of a version or of their own if that is higher. So a later click still wins.
    pub async fn unlike(&self, likes: &[(Subject, Change)], version: u64, cause: Cause) -> StoreResult<()> {
        let erased = self.facts.erasures(likes.iter().map(|(_, like)| like)).await?;
        let unlikes = likes.iter().map(|(subject, like)| {
            // An erasure that is under way removes only the tombstones up to its own version.
            let own = like.register.version();
            let register =
                Register::new(false, if erased.get(&like.user) >= Some(&own) { own } else { own.max(version) });
            (subject.clone(), Change { user: like.user.clone(), register, at_us: clock::now_us() })
        });
        self.commit_rows(&Vec::from_iter(unlikes), cause).await
    }

    /// Removes stored registers without a trace.
    pub async fn remove_rows(&self, rows: &[(Subject, Change)]) -> StoreResult<()> {
        if !rows.is_empty() {
            let groups = self.grouped(rows);
            self.roll_up.follow(self.ledger.remove(&groups, self.live.is_shared(), self.journal.is_on())).await?;
        }
        Ok(())
    }

    /// For acknowledged changes, sorted by subject. Either way the Ledger then has them all.
    pub async fn commit_or_set_aside(&self, groups: &[SliceChanges], cause: Cause) -> StoreResult<()> {
        let groups = self.left_by_callers(groups, &cause).await?;
        let stuck = self.commit_in_parts(&groups, cause).await?;
        if stuck.is_empty() { Ok(()) } else { self.set_aside(&stuck).await }
    }

    /// For changes that are sorted by subject. It commits them in parts that the Ledger can take in good time, and
    /// returns those of the subjects that keep failing alone.
    pub async fn commit_in_parts(&self, groups: &[SliceChanges], cause: Cause) -> StoreResult<Vec<SliceChanges>> {
        if Defence::SmallerBatches.is_out() {
            return self.commit(groups, cause).await.map(|_| Vec::new());
        }
        let subjects = groups.chunk_by(|a, b| a.subject == b.subject);
        let (mut stuck, subjects): (Vec<_>, Vec<_>) =
            subjects.partition(|groups| self.failing.contains(&groups[0].subject));
        let weight = |groups: &&[SliceChanges]| groups.iter().map(|group| SLICE_WEIGHT + group.changes.len()).sum();
        let commit = |part: &[&[SliceChanges]]| {
            let (groups, cause) = (part.concat(), cause.clone());
            async move { self.commit(&groups, cause).await.reported("committing likes").map(drop) }
        };
        for groups in self.pace.work_through(&subjects, weight, commit).await? {
            let subject = &groups[0].subject;
            tracing::warn!(%subject.ns, %subject.id, "setting aside the likes of a subject that keeps failing to commit");
            self.failing.insert(subject);
            stuck.push(groups);
        }
        Ok(stuck.concat())
    }

    /// Stores changes in the Ledger's queue of those to try again, which locks none of their subjects' rows.
    pub async fn set_aside(&self, groups: &[SliceChanges]) -> StoreResult<()> {
        self.ledger.enqueue(Queue::StuckLikes, &stuck_rows(groups)).await
    }

    /// For changes that have been committed, and that the LiveTier turns out to have lost.
    pub async fn repair(&self, groups: impl Iterator<Item = &SliceChanges>) -> StoreResult<()> {
        self.record(Repairs::of_likes(groups)).await
    }

    async fn fence<'a>(&self, groups: &'a [SliceChanges], cause: &Cause) -> StoreResult<Fenced<'a>> {
        let fenced = Fenced::none(groups);
        match cause {
            Cause::Job | Cause::Copy => Ok(fenced),
            // These are of just now, and an erasure waits for them before it looks.
            Cause::Callers(_) | Cause::Request(_) => Ok(fenced.by_bans(&self.facts)),
            _ => {
                self.facts.ensure_fresh().await?;
                Ok(fenced.by_erasures(&self.facts).await?.by_bans(&self.facts))
            }
        }
    }

    fn grouped(&self, rows: &[(Subject, Change)]) -> Vec<SliceChanges> {
        let lanes = self.live.lanes();
        group_by_slice(rows.iter().map(|(subject, change)| (subject, lanes.of_user(&change.user), change.clone()))).0
    }

    fn merging(&self, cause: &Cause) -> Merging {
        let is_repaired = !matches!(
            cause,
            Cause::Replay(_) | Cause::Region(..) | Cause::Copy | Cause::Outbox { is_replicated: true, .. }
        );
        let log = cause.made().filter(|_| self.journal.is_on());
        let how = Merging { repair: is_repaired && self.live.is_shared(), log, ..Merging::in_background() };
        match cause {
            Cause::Callers(waits) => Merging { purpose: Purpose::Likes, restamp_until: waits.clone(), ..how },
            Cause::Replay(_) => Merging { is_replay: true, ..how },
            // A click's version is its age, however long it has lain in an outbox.
            Cause::Region(Made { via: Via::Click | Via::Topic, .. }, _) => Merging { is_replay: true, ..how },
            Cause::Region(_, committed_us) => Merging { is_replay: true, dated_us: *committed_us, ..how },
            Cause::Outbox { hints, .. } => {
                Merging { expects_rivals: self.races_callers(cause), hints: Some(hints.clone()), ..how }
            }
            _ => how,
        }
    }

    /// A load may have finished since the LiveTier was asked. The repair would mend that, and the count, but the user's
    /// next read must not have to wait for it.
    async fn show(&self, unseen: Vec<SliceChanges>) {
        if self.live.is_shared() {
            let results = unseen.iter().zip(self.live.merge(&unseen).await);
            let (merged, missed): (Vec<_>, Vec<_>) = results.partition(|(_, result)| result.is_ok());
            if !missed.is_empty() {
                self.merge_later(missed.into_iter().map(|(group, _)| group.clone()).collect());
            }
            let slices: Vec<_> = merged.into_iter().map(|(group, _)| (&group.subject, group.lane)).collect();
            self.counts.publisher.publish(&slices).await;
        }
        unseen.iter().for_each(|group| self.counts.memory.invalidate(&group.subject));
        self.announce(&unseen);
    }

    fn announce(&self, groups: &[SliceChanges]) {
        if let Some(topic) = self.topic.as_ref().filter(|_| !self.journal.is_on()) {
            topic.announce(groups);
        }
    }

    fn merge_later(&self, groups: Arc<[SliceChanges]>) {
        let (live, lanes) = (self.live.clone(), groups.iter().map(|group| group.lane).collect());
        insist(self.ledger.clone(), self.live.clone(), lanes, move || {
            let (live, groups) = (live.clone(), groups.clone());
            async move { live.merge(&groups).await.iter().all(Result::is_ok) }
        });
    }

    async fn record(&self, repairs: Repairs) -> StoreResult<()> {
        match repairs.entries.is_empty() || !self.live.is_shared() {
            true => Ok(()),
            false => self.ledger.record_repairs(Purpose::Background, repairs).await,
        }
    }
}
