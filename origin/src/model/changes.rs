//! Versioned likes and unlikes, as they travel between the tiers. Outboxes and repairs store these types.

use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;
use serde::{Deserialize, Serialize};

use crate::support::Defence;
use crate::support::hash::HashMap;

/// The part of a subject's likes that lies in one lane.
pub type Slice = (Subject, Lane);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub user: User,
    pub register: Register,
    /// When it was made, which restamping and importing set apart from its version.
    pub at_us: u64,
}

/// A click that has waited longer than this may have been given up, and followed by another through a clock that is ahead.
pub const PROMPT_US: u64 = 250_000;

/// What becomes of a click that meets a stored register while its caller waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encounter {
    /// The higher of the two wins, as always.
    Merge,
    /// The stored one is from a clock that is ahead, so the click takes this version.
    Restamp(Register),
    /// Nothing tells which of the two came later. The click is refused, and its caller may repeat it.
    Refuse,
}

impl Change {
    /// A click that came later has a version between this one's and the present, or beyond that by what its clock is
    /// ahead. So a version is overridden only if it leads the present by more than this click has waited. Two clicks
    /// can then swap only if they are closer together than their clocks differ.
    pub fn encounter(&self, stored: Option<Register>, now_us: u64) -> Encounter {
        if Defence::ClickOrder.is_out() {
            return stored
                .and_then(|stored| self.register.restamped_over(stored))
                .map_or(Encounter::Merge, Encounter::Restamp);
        }
        let waited_us = now_us.saturating_sub(self.at_us);
        let ahead = stored.filter(|stored| stored.version() >= now_us + waited_us);
        match ahead.and_then(|stored| self.register.restamped_over(stored)) {
            None => Encounter::Merge,
            Some(higher) if waited_us <= PROMPT_US => Encounter::Restamp(higher),
            Some(_) => Encounter::Refuse,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SliceChanges {
    pub subject: Subject,
    pub lane: Lane,
    pub changes: Vec<Change>,
}

impl SliceChanges {
    pub fn pairs(&self) -> impl Iterator<Item = (Subject, User)> {
        self.changes.iter().map(|change| (self.subject.clone(), change.user.clone()))
    }

    pub fn slice(&self) -> Slice {
        (self.subject.clone(), self.lane)
    }

    pub fn with(&self, changes: Vec<Change>) -> Self {
        Self { subject: self.subject.clone(), lane: self.lane, changes }
    }

    pub fn parts(&self, most: usize) -> impl Iterator<Item = Self> {
        self.changes.chunks(most).map(|changes| self.with(changes.to_vec()))
    }
}

/// One group for each slice, with one change for each user: the one that wins. Sorted.
pub fn fold(mut groups: Vec<SliceChanges>) -> Vec<SliceChanges> {
    groups.sort_by(|a, b| (&a.subject, a.lane).cmp(&(&b.subject, b.lane)));
    groups.dedup_by(|next, kept| {
        let same = (&next.subject, next.lane) == (&kept.subject, kept.lane);
        if same {
            kept.changes.append(&mut next.changes);
        }
        same
    });
    for group in &mut groups {
        group.changes.sort_unstable_by(|a, b| (&a.user, b.register).cmp(&(&b.user, a.register)));
        // A like that only repeats or changes the one before it keeps that one's time.
        let mut is_unbroken = true;
        group.changes.dedup_by(|earlier, kept| {
            let is_same = earlier.user == kept.user;
            is_unbroken = !is_same || (is_unbroken && kept.register.liked() && earlier.register.liked());
            if is_same && is_unbroken {
                kept.at_us = earlier.at_us;
            }
            is_same
        });
    }
    groups
}

/// Groups changes without folding them. The second list says where in the input each one stood.
pub fn group_by_slice<'a>(
    changes: impl IntoIterator<Item = (&'a Subject, Lane, Change)>,
) -> (Vec<SliceChanges>, Vec<Vec<usize>>) {
    let (mut groups, mut places) = (Vec::new(), Vec::new());
    let mut index_of = HashMap::default();
    for (place, (subject, lane, change)) in changes.into_iter().enumerate() {
        let index = *index_of.entry((subject, lane)).or_insert_with(|| {
            groups.push(SliceChanges { subject: subject.clone(), lane, changes: Vec::new() });
            places.push(Vec::new());
            groups.len() - 1
        });
        groups[index].changes.push(change);
        places[index].push(place);
    }
    (groups, places)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use seawall_shared::register::Value;

    use super::*;
    use crate::model::format;

    fn group(id: u8, user: u8, stamp: u64) -> SliceChanges {
        let change = Change {
            user: User::parse(&format!("u{user}"), false).unwrap(),
            register: Register::from_stamp(stamp),
            at_us: 5,
        };
        SliceChanges { subject: Subject::parse("n", &id.to_string()).unwrap(), lane: 2, changes: vec![change] }
    }

    #[test]
    fn the_stored_form_is_pinned() {
        let bytes = b"\x01\x01n\x017\x02\x01\x02u9\xac\x02\x05";
        assert_eq!(format::encode(&group(7, 9, 300)), bytes);
        assert_eq!(format::decode_all::<SliceChanges>(&bytes.repeat(2)).unwrap(), [group(7, 9, 300), group(7, 9, 300)]);
        assert!(format::decode::<SliceChanges>(b"\x02\x01n\x017\x02\x00").is_err());
    }

    #[test]
    fn a_click_overrides_a_clock_that_is_ahead_and_never_a_later_click() {
        const MS: u64 = 1_000;
        let like = Change { user: User::parse("u", false).unwrap(), register: Register::new(true, 0), at_us: 0 };
        let meets = |unliked_ms, now_ms| like.encounter(Some(Register::new(false, unliked_ms * MS)), now_ms * MS);
        assert_eq!([meets(1, 2), meets(300, 400), meets(450, 400)], [Encounter::Merge; 3]);
        assert_eq!(meets(50, 2), Encounter::Restamp(Register::new(true, 50 * MS + 1)));
        assert_eq!(meets(60_000, 400), Encounter::Refuse);
    }

    #[test]
    fn only_a_like_with_a_value_takes_more_room() {
        let mut valued = group(7, 9, 300);
        valued.changes[0].register = Register::from_stamp(300).with(Value::new(1, 3));
        let bytes = b"\x01\x01n\x017\x02\x01\x02u9\xac\x82\x80\x80\x80\x80\x80\x80\x80\x84\x04\x05";
        assert_eq!(format::encode(&valued), bytes);
        assert_eq!(format::decode::<SliceChanges>(bytes).unwrap(), valued);
    }

    #[test]
    fn a_folded_like_has_the_time_since_which_it_has_stood() {
        let at = |stamp| SliceChanges {
            changes: vec![Change { at_us: stamp, ..group(1, 1, stamp).changes.remove(0) }],
            ..group(1, 1, 0)
        };
        assert_eq!(fold([2, 5, 6, 8].map(at).into())[0].changes[0].at_us, 6);
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn folding_keeps_exactly_the_winners(input in prop::collection::vec((0..3u8, 0..4u8, 0..9u64), 0..40)) {
            let mut winners = BTreeMap::new();
            for (id, user, stamp) in input.iter().copied() {
                winners.entry((id, user)).and_modify(|best: &mut u64| *best = stamp.max(*best)).or_insert(stamp);
            }
            let folded = fold(input.iter().map(|(id, user, stamp)| group(*id, *user, *stamp)).collect());
            let each: Vec<_> = folded.iter().flat_map(|group| group.parts(1)).collect();
            prop_assert_eq!(each, winners.into_iter().map(|((id, user), stamp)| group(id, user, stamp)).collect::<Vec<_>>());
        }
    }
}
