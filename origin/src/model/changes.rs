//! Versioned likes and unlikes, as they travel between the tiers. Outboxes and repairs store these types.

use foldhash::HashMap;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;
use serde::{Deserialize, Serialize};

/// The part of a subject's likes that lies in one lane.
pub type Slice = (Subject, Lane);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub user: User,
    pub register: Register,
    /// When it was made, which restamping and importing set apart from its version.
    pub at_us: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SliceChanges {
    pub subject: Subject,
    pub lane: Lane,
    pub changes: Vec<Change>,
}

impl SliceChanges {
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
        group.changes.dedup_by(|next, kept| next.user == kept.user);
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
    fn only_a_like_with_a_value_takes_more_room() {
        let mut valued = group(7, 9, 300);
        valued.changes[0].register = Register::from_stamp(300).with(Value::new(1, 3));
        let bytes = b"\x01\x01n\x017\x02\x01\x02u9\xac\x82\x80\x80\x80\x80\x80\x80\x80\x84\x04\x05";
        assert_eq!(format::encode(&valued), bytes);
        assert_eq!(format::decode::<SliceChanges>(bytes).unwrap(), valued);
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
