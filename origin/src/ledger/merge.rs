//! What a merge decides, which is the same in every Ledger. A store locks and reads the slices, calls
//! [`Merging::decide`], and writes what comes out.

use std::sync::Arc;

use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;
use tokio::time::Instant;

use super::queues::pack;
use super::{Entry, LogRow, Purpose, Repairs};
use crate::model::{Buckets, Change, Encounter, Logged, Made, Slice, SliceChanges, Tally, Via};
use crate::support::clock;
use crate::support::hash::{HashMap, HashSet};

/// Keeps a row of roll-ups small.
const SUBJECTS_PER_ROW: usize = 64;

pub struct Merging {
    pub purpose: Purpose,
    /// Whether the LiveTier may lack these changes, so that they are recorded as repairs too.
    pub repair: bool,
    /// As what the writes that win are appended to their lanes' logs, if they are.
    pub log: Option<Made>,
    /// Whether these may have been merged before, however long ago. Those that no longer stand are then dropped.
    pub is_replay: bool,
    /// For a replay whose versions say nothing of its age, as an import's do not: when it was first committed.
    pub dated_us: u64,
    /// Whether another transaction is likely to write these slices meanwhile. It bears only on the cost.
    pub expects_rivals: bool,
    /// Where no rival is expected, these spare it the search for rows that are not there.
    pub hints: Option<Arc<Hints>>,
    /// For each group and change, until when its caller waits for it. Until then it is restamped to win over a
    /// stored version from a clock that is ahead. Empty where all versions stand.
    pub restamp_until: Vec<Vec<Option<Instant>>>,
}

/// What the LiveTier knew of some changes when it took them. It may be wrong, and bears only on the cost of a merge.
#[derive(Default)]
pub struct Hints {
    /// The slices that are unlikely to have any row yet.
    pub new_slices: HashSet<Slice>,
    /// The only users whose changes are likely to meet a row.
    pub known_users: HashSet<User>,
}

/// A slice as a merge finds it, under its lock.
#[derive(Default)]
pub struct StoredSlice {
    pub tally: Tally,
    pub buckets: Buckets,
    /// Of the users that the merge names, each with the time of its like.
    pub registers: HashMap<User, (Register, u64)>,
}

impl StoredSlice {
    /// Counts a like in, or with -1 out.
    fn count(&mut self, (register, at_us): (Register, u64), likes: i64, now_us: u64) {
        if let Some(value) = register.said() {
            self.tally.add_likes(value, likes);
            self.buckets.at(at_us, now_us).into_iter().for_each(|bucket| bucket.add_likes(value, likes));
        }
    }

    /// Liking again what is liked keeps the time of the first like.
    fn replace(&mut self, change: &Change, now_us: u64) {
        let old = self.registers.get(&change.user).copied();
        let stays_liked = |(old, _): &(Register, u64)| old.liked() && change.register.liked();
        let new = (change.register, old.filter(stays_liked).map_or(change.at_us, |(_, at_us)| at_us));
        self.registers.insert(change.user.clone(), new);
        old.into_iter().for_each(|old| self.count(old, -1, now_us));
        self.count(new, 1, now_us);
    }

    /// Takes out those of a group's registers that are the stored ones.
    pub fn remove(mut self, group: &SliceChanges) -> Removed {
        let (now_us, mut rows) = (clock::now_us(), Vec::new());
        self.buckets.age(now_us);
        for change in &group.changes {
            if let Some(&stored) = self.registers.get(&change.user).filter(|(stored, _)| *stored == change.register) {
                self.registers.remove(&change.user);
                self.count(stored, -1, now_us);
                rows.push(change.clone());
            }
        }
        self.buckets.age(now_us);
        Removed { rows: group.with(rows), tally: self.tally, buckets: self.buckets }
    }
}

/// The rows that go from a slice, and what it has afterwards.
pub struct Removed {
    pub rows: SliceChanges,
    pub tally: Tally,
    pub buckets: Buckets,
}

impl Removed {
    /// Only then does the slice's revision rise, and is its subject rolled up.
    pub fn has_likes(&self) -> bool {
        self.rows.changes.iter().any(|change| change.register.liked())
    }

    pub fn roll_ups(removed: &[Self]) -> Vec<Entry> {
        roll_ups(removed.iter().filter(|removed| removed.has_likes()).map(|it| (it.rows.lane, &it.rows.subject)))
    }

    /// Only a merge removes likes that stand.
    pub fn log_rows(removed: &[Self]) -> Vec<LogRow> {
        let writes = removed.iter().flat_map(|Self { rows, .. }| {
            let likes = rows.changes.iter().filter(|change| change.register.liked());
            likes.map(|like| (rows.lane, Logged::Moved(rows.subject.clone(), like.clone())))
        });
        LogRow::pack(&Made::here(Via::Merge), writes)
    }
}

/// Each record is a subject whose sum must be made again.
pub fn roll_ups<'a>(subjects: impl IntoIterator<Item = (Lane, &'a Subject)>) -> Vec<Entry> {
    pack(subjects, |_| 1, SUBJECTS_PER_ROW)
}

/// What became of one group.
pub struct Merged {
    /// This and the next are the slice's, afterwards.
    pub tally: Tally,
    pub buckets: Buckets,
    /// The changes with the versions that they ended with.
    pub applied: SliceChanges,
    /// The register that each of them met.
    pub previous: Vec<Option<Register>>,
}

impl Merged {
    /// The changes that were written, each with the register that it replaced. It is a transition if the two differ
    /// in more than their versions.
    pub fn winners(&self) -> impl Iterator<Item = (&Change, Option<Register>)> {
        let met = self.applied.changes.iter().zip(self.previous.iter().copied());
        met.filter(|(change, previous)| Some(change.register) > *previous)
    }

    pub fn has_winners(&self) -> bool {
        self.winners().next().is_some()
    }

    pub fn new_members(&self) -> usize {
        self.winners().filter(|(_, previous)| previous.is_none()).count()
    }
}

impl Merging {
    /// For changes that were acknowledged earlier, whose versions stand.
    pub fn in_background() -> Self {
        Self {
            purpose: Purpose::Background,
            repair: false,
            log: None,
            is_replay: false,
            dated_us: 0,
            expects_rivals: true,
            hints: None,
            restamp_until: Vec::new(),
        }
    }

    /// The same for some of the groups.
    pub fn part(&self, places: &[usize]) -> Self {
        let restamp_until = places.iter().filter_map(|place| self.restamp_until.get(*place).cloned()).collect();
        Self { restamp_until, log: self.log.clone(), hints: self.hints.clone(), ..*self }
    }

    /// `forgotten` is the highest version of any tombstone that has been removed, which only a replay needs.
    pub fn decide(
        &self,
        groups: &[SliceChanges],
        mut stored: HashMap<Slice, StoredSlice>,
        forgotten: u64,
    ) -> Vec<Merged> {
        let (now, now_us) = (Instant::now(), clock::now_us());
        let merged = groups.iter().enumerate().map(|(index, group)| {
            let mut slice = stored.remove(&group.slice()).unwrap_or_default();
            slice.buckets.age(now_us);
            let (mut applied, mut previous) = (group.clone(), Vec::with_capacity(group.changes.len()));
            if self.is_replay {
                // With no row, so old a change was merged before, and the unlike that undid it has expired since.
                applied.changes.retain(|Change { user, register, .. }| {
                    let is_recent = register.version().max(self.dated_us) > forgotten;
                    slice.registers.get(user).map_or(is_recent, |(stored, _)| register >= stored)
                });
            }
            let mut deadlines = self.restamp_until.get(index).into_iter().flatten();
            for change in &mut applied.changes {
                let met = slice.registers.get(&change.user).map(|(register, _)| *register);
                if deadlines.next().is_some_and(|deadline| *deadline > Some(now))
                    && let Encounter::Restamp(higher) = change.encounter(met, now_us)
                {
                    change.register = higher;
                }
                if Some(change.register) > met {
                    slice.replace(change, now_us);
                }
                previous.push(met);
            }
            slice.buckets.age(now_us);
            Merged { tally: slice.tally, buckets: slice.buckets, applied, previous }
        });
        merged.collect()
    }

    pub fn repairs(&self, merged: &[Merged]) -> Repairs {
        Repairs::of_likes(merged.iter().filter(|_| self.repair).map(|merged| &merged.applied))
    }

    pub fn roll_ups(&self, merged: &[Merged]) -> Vec<Entry> {
        let changed = merged.iter().filter(|merged| merged.has_winners());
        roll_ups(changed.map(|Merged { applied, .. }| (applied.lane, &applied.subject)))
    }

    pub fn log_rows(&self, merged: &[Merged]) -> Vec<LogRow> {
        let writes = merged.iter().flat_map(|merged| {
            let SliceChanges { subject, lane, .. } = &merged.applied;
            merged.winners().map(|(change, previous)| (*lane, Logged::Like(subject.clone(), change.clone(), previous)))
        });
        self.log.as_ref().map_or(Vec::new(), |made| LogRow::pack(made, writes))
    }
}
