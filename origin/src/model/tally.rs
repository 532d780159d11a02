//! What some registers add up to.

use std::sync::Arc;

use seawall_shared::register::{Register, Value};
use serde::{Deserialize, Serialize};

use super::format;
use crate::support::StoreResult;

/// A vector of counts. It is signed, so that it can be a difference too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// How many users like it, whatever their reaction.
    pub likes: i64,
    /// Each reaction's summed amounts, with `likes` taken off the first and no zeros at the end. So where every like
    /// is plain, there are none.
    reactions: Option<Arc<Vec<i64>>>,
}

impl Tally {
    /// Of plain likes.
    pub fn of(likes: u64) -> Self {
        Self { likes: likes as i64, reactions: None }
    }

    /// From its columns, of which the reactions may be missing.
    pub fn decode(likes: i64, reactions: Option<&[u8]>) -> StoreResult<Self> {
        Ok(Self { likes, reactions: reactions.map(format::decode).transpose()? })
    }

    pub fn encoded_reactions(&self) -> Option<Vec<u8>> {
        self.reactions.as_ref().map(format::encode)
    }

    pub fn reactions(&self) -> &[i64] {
        self.reactions.as_ref().map_or(&[], |reactions| reactions)
    }

    /// The number of likes for a reader. A damaged tally may be below zero.
    pub fn count(&self) -> u64 {
        self.likes.max(0) as u64
    }

    /// The same for one reaction's summed amounts.
    pub fn amount(&self, slot: usize) -> u64 {
        (self.reactions().get(slot).unwrap_or(&0) + if slot == 0 { self.likes } else { 0 }).max(0) as u64
    }

    /// The weights are by slot.
    pub fn score(&self, weights: &[i64]) -> i64 {
        let worths = weights.iter().enumerate().map(|(slot, weight)| weight.saturating_mul(self.amount(slot) as i64));
        worths.fold(0, i64::saturating_add)
    }

    pub fn add_likes(&mut self, value: Value, likes: i64) {
        self.likes += likes;
        if value != Value::PLAIN {
            self.add_to_reaction(0, -likes);
            self.add_to_reaction(value.reaction().into(), likes * i64::from(value.amount()));
        }
    }

    pub fn add_to_reaction(&mut self, slot: usize, amount: i64) {
        let reactions = Arc::make_mut(self.reactions.get_or_insert_default());
        reactions.resize(reactions.len().max(slot + 1), 0);
        reactions[slot] += amount;
        while reactions.pop_if(|last| *last == 0).is_some() {}
        self.reactions.take_if(|reactions| reactions.is_empty());
    }

    /// Moves one user from one register to another.
    pub fn replace(&mut self, old: Option<Register>, new: Register) {
        self.change(old.and_then(Register::said), new.said());
    }

    /// The same, by what the registers say.
    pub fn change(&mut self, old: Option<Value>, new: Option<Value>) {
        old.into_iter().for_each(|value| self.add_likes(value, -1));
        new.into_iter().for_each(|value| self.add_likes(value, 1));
    }

    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.add_times(other, -1);
    }

    fn add_times(&mut self, other: &Self, times: i64) {
        self.likes += times * other.likes;
        other.reactions().iter().enumerate().for_each(|(slot, amount)| self.add_to_reaction(slot, times * amount));
    }
}

impl Extend<Register> for Tally {
    fn extend<I: IntoIterator<Item = Register>>(&mut self, registers: I) {
        registers.into_iter().for_each(|register| self.replace(None, register));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn register((liked, reaction, amount): (bool, u8, u8)) -> Register {
        Register::new(liked, 1).with(Value::new(reaction, amount))
    }

    #[test]
    fn the_stored_form_is_pinned() {
        let mut tally = Tally::default();
        tally.extend([(true, 0, 1), (false, 1, 1)].map(register));
        assert_eq!((tally.likes, tally.encoded_reactions()), (1, None));
        tally.extend([register((true, 2, 5))]);
        assert_eq!((tally.likes, tally.reactions()), (2, &[-1, 0, 5][..]));
        assert_eq!(tally.encoded_reactions().unwrap(), b"\x01\x03\x01\x00\x0a");
        assert_eq!(Tally::decode(2, Some(b"\x01\x03\x01\x00\x0a")).unwrap(), tally);
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn a_history_adds_up_to_its_last_register(history in prop::collection::vec((any::<bool>(), 0..4u8, 1..4u8), 1..20)) {
            let (mut tally, mut last, mut alone) = (Tally::default(), None, Tally::default());
            for next in history.into_iter().map(register) {
                tally.replace(last.replace(next), next);
            }
            alone.extend(last);
            prop_assert_eq!(tally, alone);
        }
    }
}
