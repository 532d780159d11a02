//! What a merge decides, which is the same in every Ledger. A store locks and reads the slices, calls
//! [`Merging::decide`], and writes what comes out.

use seawall_shared::ids::User;
use seawall_shared::register::Register;
use tokio::time::Instant;

use super::queues::pack;
use super::{Entry, Purpose, Repairs};
use crate::model::{Change, Encounter, Slice, SliceChanges, Tally};
use crate::support::clock;
use crate::support::hash::HashMap;

/// Keeps a row of roll-ups or of the log small.
const SUBJECTS_PER_ROW: usize = 64;
const LOGGED_PER_ROW: usize = 500;

pub struct Merging {
    pub purpose: Purpose,
    /// Whether the LiveTier may lack these changes, so that they are recorded as repairs too.
    pub repair: bool,
    /// Whether the writes that win are appended to their lanes' logs.
    pub log: bool,
    /// Whether these may have been merged before, however long ago. Those that no longer stand are then dropped.
    pub is_replay: bool,
    /// Whether another transaction is likely to write these slices meanwhile. It bears only on the cost.
    pub expects_rivals: bool,
    /// For each group and change, until when its caller waits for it. Until then it is restamped to win over a
    /// stored version from a clock that is ahead. Empty where all versions stand.
    pub restamp_until: Vec<Vec<Option<Instant>>>,
}

/// A slice as a merge finds it, under its lock.
#[derive(Default)]
pub struct StoredSlice {
    pub tally: Tally,
    /// Of the users that the merge names.
    pub registers: HashMap<User, Register>,
}

/// What became of one group.
pub struct Merged {
    /// The slice's, afterwards.
    pub tally: Tally,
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
            log: false,
            is_replay: false,
            expects_rivals: true,
            restamp_until: Vec::new(),
        }
    }

    /// The same for some of the groups.
    pub fn part(&self, places: &[usize]) -> Self {
        let restamp_until = places.iter().filter_map(|place| self.restamp_until.get(*place).cloned()).collect();
        Self { restamp_until, ..*self }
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
            let StoredSlice { mut tally, mut registers } = stored.remove(&group.slice()).unwrap_or_default();
            let (mut applied, mut previous) = (group.clone(), Vec::with_capacity(group.changes.len()));
            if self.is_replay {
                // With no row, so old a change was merged before, and the unlike that undid it has expired since.
                applied.changes.retain(|Change { user, register, .. }| {
                    registers.get(user).map_or(register.version() > forgotten, |stored| register >= stored)
                });
            }
            let mut deadlines = self.restamp_until.get(index).into_iter().flatten();
            for change in &mut applied.changes {
                let met = registers.get(&change.user).copied();
                if deadlines.next().is_some_and(|deadline| *deadline > Some(now))
                    && let Encounter::Restamp(higher) = change.encounter(met, now_us)
                {
                    change.register = higher;
                }
                if Some(change.register) > met {
                    registers.insert(change.user.clone(), change.register);
                    tally.replace(met, change.register);
                }
                previous.push(met);
            }
            Merged { tally, applied, previous }
        });
        merged.collect()
    }

    pub fn repairs(&self, merged: &[Merged]) -> Repairs {
        Repairs::of_likes(merged.iter().filter(|_| self.repair).map(|merged| &merged.applied))
    }

    /// Each record is a subject whose sum must be made again.
    pub fn roll_ups(&self, merged: &[Merged]) -> Vec<Entry> {
        let changed = merged.iter().filter(|merged| merged.has_winners());
        pack(changed.map(|Merged { applied, .. }| (applied.lane, &applied.subject)), |_| 1, SUBJECTS_PER_ROW)
    }

    /// Each record is a subject, a change that won, and the register that it replaced.
    pub fn log_entries(&self, merged: &[Merged]) -> Vec<Entry> {
        let records = merged.iter().filter(|_| self.log).flat_map(|merged| {
            let SliceChanges { subject, lane, .. } = &merged.applied;
            merged.winners().map(move |(change, previous)| (*lane, (subject, change, previous)))
        });
        pack(records, |_| 1, LOGGED_PER_ROW)
    }
}
