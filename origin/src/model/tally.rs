//! What some registers add up to.

use seawall_shared::register::{Register, Value};

use super::format;
use crate::support::StoreResult;

/// A vector of counts. It is signed, so that it can be a difference too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many users like it, whatever their reaction.
    pub likes: i64,
    /// Each reaction's summed amounts, with `likes` taken off the first and no zeros at the end. So where every like
    /// is plain, this is empty and takes no room.
    reactions: Vec<i64>,
}

impl Tally {
    /// From its stored form, in which the reactions may be missing.
    pub fn decode(likes: i64, reactions: Option<&[u8]>) -> StoreResult<Self> {
        Ok(Self { likes, reactions: reactions.map(format::decode).transpose()?.unwrap_or_default() })
    }

    pub fn encoded_reactions(&self) -> Option<Vec<u8>> {
        (!self.reactions.is_empty()).then(|| format::encode(&self.reactions))
    }

    pub fn reactions(&self) -> &[i64] {
        &self.reactions
    }

    /// The number of likes for a reader. A damaged tally may be below zero.
    pub fn count(&self) -> u64 {
        self.likes.max(0) as u64
    }

    pub fn add_likes(&mut self, value: Value, likes: i64) {
        self.likes += likes;
        if value != Value::PLAIN {
            self.add_to_reaction(0, -likes);
            self.add_to_reaction(value.reaction().into(), likes * i64::from(value.amount()));
        }
    }

    pub fn add_to_reaction(&mut self, reaction: usize, amount: i64) {
        self.reactions.resize(self.reactions.len().max(reaction + 1), 0);
        self.reactions[reaction] += amount;
        while self.reactions.pop_if(|last| *last == 0).is_some() {}
    }

    /// Moves one user from one register to another.
    pub fn replace(&mut self, old: Option<Register>, new: Register) {
        if let Some(old) = old {
            self.add_likes(old.value(), -i64::from(old.liked()));
        }
        self.add_likes(new.value(), new.liked().into());
    }

    pub fn subtract(&mut self, other: &Self) {
        self.likes -= other.likes;
        other.reactions.iter().enumerate().for_each(|(reaction, amount)| self.add_to_reaction(reaction, -amount));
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
