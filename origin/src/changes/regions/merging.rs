//! Merging a page of another region's log into this one.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use seawall_shared::ids::Namespace;
use seawall_shared::register::Value;

use crate::changes::feed::Feed;
use crate::commit::{Cause, Committer};
use crate::jobs::Jobs;
use crate::model::{Abroad, Change, Logged, Made, Passage, SliceChanges, Via, fold, group_by_slice};
use crate::remote::Answer;
use crate::support::{StoreError, StoreResult, grouped};

/// MySQL gives a transaction one core, so the lanes are dealt out to this many.
const SHARES: u16 = 2;

pub struct Merger {
    pub feed: Arc<Feed>,
    pub committer: Arc<Committer>,
    pub jobs: Arc<Jobs>,
}

#[derive(Clone)]
pub(super) struct Batch {
    pub cause: Cause,
    pub groups: Vec<SliceChanges>,
}

impl Batch {
    pub fn size(&self) -> usize {
        self.groups.iter().map(|group| group.changes.len()).sum()
    }
}

impl Merger {
    /// Returns the likes that keep failing to commit, subject by subject.
    pub(super) async fn merge(&self, page: Answer) -> StoreResult<Vec<Batch>> {
        if page.passages.is_empty() {
            return Ok(Vec::new());
        }
        let (slots, mut failing) = (self.slots(&page.reactions).await?, Vec::new());
        for (made, committed_us, writes) in self.sorted(page).await? {
            let (mut likes, mut bases) = (Vec::new(), Vec::new());
            for write in writes {
                match write {
                    Logged::Like(subject, change, _) => likes.push((subject, change)),
                    Logged::Base(base) => bases.push(base),
                    Logged::Ruling(ruling, version) => self.jobs.take_over(&made, ruling, version).await?,
                    Logged::Moved(..) => {}
                }
            }
            self.committer.merge_bases(&made, bases).await?;

            // A like that stayed with an alias would be moved, and then win there again each time that it came round.
            let (aliases, lanes) = (self.committer.facts.aliases().clone(), self.committer.live.lanes());
            let likes = likes.iter().map(|(subject, change)| {
                let value = change.register.value();
                let slot = slots.get(&subject.ns).and_then(|slots| slots.get(usize::from(value.reaction())));
                let register = change.register.with(slot.map_or(value, |slot| Value::new(*slot, value.amount())));
                let via = if aliases.target_of(subject).is_some() { Via::Merge } else { made.via };
                (via, (aliases.resolve(subject), lanes.of_user(&change.user), Change { register, ..change.clone() }))
            });
            for (via, likes) in grouped(likes) {
                let cause = Cause::Region(Made { via, ..made.clone() }, committed_us);
                let left = self.commit(&cause, fold(group_by_slice(likes).0)).await?;
                let by_subject = left.chunk_by(|a, b| a.subject == b.subject);
                failing.extend(by_subject.map(|groups| Batch { cause: cause.clone(), groups: groups.into() }));
            }
        }
        Ok(failing)
    }

    /// Gathers the writes that can share a transaction, each with how this region must log it, and when it was first
    /// committed.
    async fn sorted(
        &self,
        Answer { region, passages, next, .. }: Answer,
    ) -> StoreResult<Vec<(Made, u64, Vec<Logged>)>> {
        let (end, mut batches) = (self.feed.end().await?, BTreeMap::<_, (Abroad, Vec<_>)>::new());
        for Passage { made: Made { via, abroad }, committed_us, writes } in passages {
            let abroad =
                abroad.unwrap_or_else(|| Abroad { region: region.clone(), deployment: next.deployment, committed_us });
            // An unlike that undid such a like may have expired here. Dropping the like may lose one that stands, so a
            // region that brings its own this late cannot be followed. Those of a third are that one's to bring.
            let is_too_old = abroad.committed_us <= end.forgotten;
            let is_like = |write: &Logged| matches!(write, Logged::Like(_, change, _) if change.register.liked());
            if is_too_old && abroad.deployment == next.deployment && writes.iter().any(is_like) {
                let cause = "it has likes that are older than unlikes which have passed likes.tombstone_ttl here";
                return Err(StoreError::Gone(cause.into()));
            }
            let (first, all) =
                batches.entry((abroad.deployment, via, is_too_old)).or_insert((abroad.clone(), Vec::new()));
            first.committed_us = first.committed_us.min(abroad.committed_us);
            all.extend(writes);
        }
        let batch = |((deployment, via, _), (abroad, writes)): (_, (Abroad, _))| {
            let committed_us = abroad.committed_us;
            (Made { via, abroad: (deployment != end.cursor.deployment).then_some(abroad) }, committed_us, writes)
        };
        Ok(batches.into_iter().map(batch).collect())
    }

    /// For each namespace and each of the other region's slots, this one's. Where there is no room for another name,
    /// the like stays as a plain one.
    async fn slots(&self, reactions: &[(Namespace, Vec<String>)]) -> StoreResult<BTreeMap<Namespace, Vec<u8>>> {
        self.committer.facts.ensure_fresh().await?;
        let mut slots = BTreeMap::<_, Vec<_>>::new();
        for (ns, names) in reactions {
            for name in names {
                let slot = self.committer.facts.slot_of(ns, name).await?;
                slots.entry(ns.clone()).or_default().push(slot.unwrap_or(0));
            }
        }
        Ok(slots)
    }

    /// Returns those that keep failing.
    async fn commit(&self, cause: &Cause, groups: Vec<SliceChanges>) -> StoreResult<Vec<SliceChanges>> {
        let mut shares = vec![Vec::new(); SHARES.into()];
        groups.into_iter().for_each(|group| shares[usize::from(group.lane % SHARES)].push(group));
        let commits = shares.iter().map(|groups| self.committer.commit_in_parts(groups, cause.clone()));
        Ok(join_all(commits).await.into_iter().collect::<StoreResult<Vec<_>>>()?.concat())
    }
}
