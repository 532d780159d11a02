//! The LiveTier against the Ledger, slice by slice and in pages, so that memory stays flat.
//!
//! Under live traffic either side may be ahead of the other. So a difference is only a suspicion, and counts once it
//! has outlasted everything that was in flight when it was seen.

use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::shard_of;
use seawall_shared::register::Register;

use super::{Reconciler, Report};
use crate::commit::Cause;
use crate::ledger::Purpose;
use crate::live::{Head, Inspection};
use crate::model::{Change, Slice, SliceChanges, Tally, fold};
use crate::support::hash::{HashMap, HashSet};
use crate::support::{StoreResult, clock};

/// A slice with at most this many members is read whole, together with others.
const SMALL_MEMBERS: u64 = 256;
const SMALL_SLICES_AT_ONCE: usize = 64;
const PAGE_ROWS: usize = 1_000;
const SUSPECTS_PER_ROUND: usize = 2_000;
/// A tombstone may come of age while it is a suspect, and it does so by the Ledger's clock.
const EXPIRY_MARGIN: Duration = Duration::from_secs(600);

/// A register that one side had and the other lacked.
struct Suspect {
    subject: Subject,
    change: Change,
    seen_in_redis: bool,
}

struct Pass<'a> {
    parts: &'a Reconciler,
    dry_run: bool,
    suspects: Vec<Suspect>,
    report: &'a mut Report,
}

pub async fn check(
    reconciler: &Reconciler,
    subjects: &[Subject],
    dry_run: bool,
    report: &mut Report,
) -> StoreResult<()> {
    let mut pass = Pass { parts: reconciler, dry_run, suspects: Vec::new(), report };
    let slices = subjects.iter().flat_map(|subject| reconciler.live.lanes().all().map(move |lane| (subject, lane)));
    let slices: Vec<_> = slices.collect();
    let mut loaded = Vec::new();
    for (&(subject, lane), head) in slices.iter().zip(reconciler.live.heads(&slices).await) {
        if let (Head::Loaded(_), _) = head? {
            loaded.push((subject.clone(), lane));
        }
    }
    for slices in loaded.chunks(SMALL_SLICES_AT_ONCE) {
        for slice in pass.compare_small(slices).await? {
            pass.walk_live(slice).await?;
            pass.walk_ledger(slice).await?;
        }
    }
    pass.settle().await
}

impl Pass<'_> {
    /// Takes one round trip to each side. Returns the slices that are too large for that.
    async fn compare_small<'s>(&mut self, slices: &'s [Slice]) -> StoreResult<Vec<&'s Slice>> {
        let (Reconciler { live, ledger, .. }, slices) = (self.parts, slices.iter().collect::<Vec<_>>());
        let mut stored = ledger.small_slices(Purpose::Background, &slices, SMALL_MEMBERS).await?;
        let (small, mut large): (Vec<_>, Vec<_>) =
            slices.into_iter().partition(|slice| stored.get(slice).is_none_or(|size| size.members <= SMALL_MEMBERS));

        for (inspection, slice @ (subject, _)) in live.inspect(&small, SMALL_MEMBERS).await.into_iter().zip(small) {
            let Some(mut head) = inspection? else { continue };
            let Some(members) = head.members.take() else {
                large.push(slice);
                continue;
            };
            let mut counted = Tally::default();
            counted.extend(members.iter().map(|(_, register)| *register));
            self.compare_head(slice, head, &counted).await?;
            let mut members: HashMap<_, _> = members.into_iter().collect();
            for row in stored.remove(slice).unwrap_or_default().rows {
                match members.remove(&row.user) {
                    Some(member) if member > row.register => {
                        self.compare(subject, in_redis(row.user, member), Some(row.register), true).await?
                    }
                    member => self.compare(subject, row, member, false).await?,
                }
            }
            for (user, member) in members {
                self.compare(subject, in_redis(user, member), None, true).await?;
            }
        }
        Ok(large)
    }

    /// Counts the members against the head, and looks each up in the Ledger.
    async fn walk_live(&mut self, slice @ (subject, _): &Slice) -> StoreResult<()> {
        let Reconciler { live, ledger, .. } = self.parts;
        let head = || async { live.inspect(&[slice], 0).await.pop().transpose().map(Option::flatten) };
        let Some(before) = head().await? else { return Ok(()) };
        let (mut counted, mut next) = (Tally::default(), Some(0));
        // A scan may return a member twice, but only within one shard, and it goes through those one by one.
        let (mut shard, mut seen) = (0, HashSet::default());
        while let Some(cursor) = next {
            let mut found;
            (found, next) = live.scan(slice, cursor).await?;
            if found.first().is_some_and(|(user, _)| std::mem::replace(&mut shard, shard_of(user)) != shard) {
                seen.clear();
            }
            found.retain(|(user, _)| seen.insert(user.clone()));
            counted.extend(found.iter().map(|(_, register)| *register));

            let pairs: Vec<_> = found.iter().map(|(user, _)| (subject.clone(), user.clone())).collect();
            for ((user, register), stored) in
                found.into_iter().zip(ledger.registers(Purpose::Background, &pairs).await?)
            {
                self.compare(subject, in_redis(user, register), stored, true).await?;
            }
        }
        if head().await?.is_some_and(|after| (&after.token, after.revision) == (&before.token, before.revision)) {
            return self.compare_head(slice, before, &counted).await;
        }
        self.report.busy += 1;
        Ok(())
    }

    async fn compare_head(
        &mut self,
        slice @ (subject, lane): &Slice,
        head: Inspection,
        members: &Tally,
    ) -> StoreResult<()> {
        let mut excess = head.tally;
        if excess != *members {
            let (counted, likes) = (excess.likes, members.likes);
            tracing::warn!(%subject.ns, %subject.id, lane, counted, likes, "a head differs from its members");
            self.report.repaired += 1;
            excess.subtract(members);
            if !self.dry_run {
                self.parts.live.correct(slice, &head.token, &excess).await?;
            }
        }
        Ok(())
    }

    async fn walk_ledger(&mut self, slice @ (subject, _): &Slice) -> StoreResult<()> {
        let (Reconciler { live, ledger, .. }, mut after) = (self.parts, None);
        loop {
            let rows = ledger.page(slice, after.as_ref(), PAGE_ROWS).await?;
            after = rows.get(PAGE_ROWS - 1).map(|last| last.user.clone());
            let pairs: Vec<_> = rows.iter().map(|row| (subject.clone(), row.user.clone())).collect();
            for (member, row) in live.members(&pairs).await.into_iter().zip(rows) {
                let member = member?;
                if member.loaded {
                    self.compare(subject, row, member.register, false).await?;
                }
            }
            if after.is_none() {
                return Ok(());
            }
        }
    }

    async fn compare(
        &mut self,
        subject: &Subject,
        change: Change,
        other: Option<Register>,
        seen_in_redis: bool,
    ) -> StoreResult<()> {
        if Some(change.register) > other && !self.is_expiring(change.register, other) {
            self.suspects.push(Suspect { subject: subject.clone(), change, seen_in_redis });
        }
        if self.suspects.len() >= SUSPECTS_PER_ROUND {
            self.settle().await?;
        }
        Ok(())
    }

    /// An old tombstone leaves one side before the other.
    fn is_expiring(&self, register: Register, other: Option<Register>) -> bool {
        let age = Duration::from_micros(clock::now_us().saturating_sub(register.version()));
        other.is_none() && !register.liked() && age + EXPIRY_MARGIN >= self.parts.tombstone_ttl
    }

    /// Waits for what is in flight, looks again, and merges what still lacks into both sides.
    async fn settle(&mut self) -> StoreResult<()> {
        let Reconciler { live, ledger, committer, .. } = self.parts;
        let suspects = std::mem::take(&mut self.suspects);
        if suspects.is_empty() {
            return Ok(());
        }
        self.parts.settle().await?;

        let pairs: Vec<_> =
            suspects.iter().map(|suspect| (suspect.subject.clone(), suspect.change.user.clone())).collect();
        let members = live.members(&pairs).await;
        let stored = ledger.registers(Purpose::Background, &pairs).await?;
        let mut drifted = Vec::new();
        for ((Suspect { subject, change, seen_in_redis }, member), stored) in
            suspects.into_iter().zip(members).zip(stored)
        {
            let (member, seen) = (member?, Some(change.register));
            // A register that has been replaced since is of no interest: its successor travels by itself.
            let lacks = match seen_in_redis {
                true => stored < seen && member.register == seen,
                false => member.loaded && member.register < seen && stored == seen,
            };
            if lacks {
                drifted.push(SliceChanges { subject, lane: live.lanes().of_user(&change.user), changes: vec![change] });
            }
        }
        self.report.repaired += drifted.len() as u64;
        let drifted = fold(drifted);
        for SliceChanges { subject, lane, changes } in &drifted {
            tracing::warn!(%subject.ns, %subject.id, lane, members = changes.len(), "Redis and {} differ", ledger.breaker().store);
        }
        if !self.dry_run && !drifted.is_empty() {
            committer.commit(&drifted, Cause::Reconciler).await?;
        }
        Ok(())
    }
}

/// Redis does not keep when a like was made, so its version stands in.
fn in_redis(user: User, register: Register) -> Change {
    Change { user, register, at_us: register.version() }
}
