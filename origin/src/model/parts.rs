//! A total as the LiveTier keeps it: a list of parts, each of which is replaced only by one with a higher ticket.
//!
//! A slice that changes publishes its own part, and the Ledger is asked once for all the others. So neither a like nor
//! a read has to visit every lane.

use std::cmp::Reverse;

use seawall_shared::lanes::Lane;
use serde::{Deserialize, Serialize};

use super::{Tally, format};

/// The numbers above those of the lanes, which `parts.lua` knows too. The first is Redis's own note for its sweeper.
const USED: u16 = 0xfffd;
const OUTDATED: u16 = 0xfffe;
const LEDGER: u16 = 0xffff;
const SMALLEST_PART_BYTES: usize = 15;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TotalParts {
    /// In the order of their lanes. Each ticket is from its own lane's clock, in microseconds.
    pub slices: Vec<(Lane, u64, SliceCount)>,
    /// Its ticket was drawn in the home lane, before the Ledger was read.
    pub ledger: Option<(u64, LedgerCount)>,
    /// When the Ledger was last known to have changed behind the LiveTier's back. A ticket of 0 stands for the present.
    pub outdated_at: Option<u64>,
}

/// A stored format: variants are only ever added, at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SliceCount {
    Likes(Tally),
    InLedger,
    /// The Ledger lacks changes that were accepted without loading, since this time in Unix milliseconds.
    Unknown(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LedgerCount {
    pub base: u64,
    pub slices: Vec<(Lane, Tally)>,
}

impl TotalParts {
    /// The Ledger's part, unless it may have changed since it was read.
    pub fn current_ledger(&self) -> Option<&LedgerCount> {
        self.ledger.as_ref().filter(|(ticket, _)| Some(*ticket) > self.outdated_at).map(|(_, count)| count)
    }

    pub fn unknown(&self) -> impl Iterator<Item = (Lane, u64)> {
        self.slices.iter().filter_map(|(lane, _, count)| match count {
            SliceCount::Unknown(since_ms) => Some((*lane, *since_ms)),
            _ => None,
        })
    }

    /// Whether the Ledger may lack what these say, so that they must not be lost.
    pub fn is_ahead_of_ledger(&self) -> bool {
        self.slices.iter().any(|(.., count)| *count != SliceCount::InLedger)
    }

    /// Each part is its number, its ticket and the length of its body, in 2, 8 and 3 big-endian bytes; then the body.
    /// They are in the order of their numbers, and of two for one lane only the later is written.
    pub fn encode(&self) -> Vec<u8> {
        let mut slices = Vec::from_iter(&self.slices);
        slices.sort_unstable_by_key(|(lane, ticket, _)| (*lane, Reverse(*ticket)));
        slices.dedup_by_key(|(lane, ..)| *lane);
        let slices = slices.iter().map(|(lane, ticket, count)| (*lane, *ticket, format::encode(count)));
        let ledger = self.ledger.iter().map(|(ticket, count)| (LEDGER, *ticket, format::encode(count)));
        let mut bytes = Vec::new();
        for (number, ticket, body) in slices.chain(self.outdated_at.map(|at| (OUTDATED, at, Vec::new()))).chain(ledger)
        {
            for field in
                [&number.to_be_bytes()[..], &ticket.to_be_bytes(), &(body.len() as u32).to_be_bytes()[1..], &body]
            {
                bytes.extend_from_slice(field);
            }
        }
        bytes
    }

    /// When a stored total was last ahead of the Ledger. One that has no TTL starts with a part that says so.
    pub fn used_ms(bytes: &[u8]) -> Option<u64> {
        Some(u64::from_be_bytes(*bytes.strip_prefix(&USED.to_be_bytes())?.first_chunk()?))
    }

    /// `None` if any part cannot be read.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut parts = Self { slices: Vec::with_capacity(bytes.len() / SMALLEST_PART_BYTES), ..Self::default() };
        while let Some((number, rest)) = bytes.split_first_chunk() {
            let (ticket, rest) = rest.split_first_chunk().map(|(ticket, rest)| (u64::from_be_bytes(*ticket), rest))?;
            let (&[high, middle, low], rest) = rest.split_first_chunk()?;
            let (body, rest) = rest.split_at_checked(u32::from_be_bytes([0, high, middle, low]) as usize)?;
            bytes = rest;
            match u16::from_be_bytes(*number) {
                LEDGER => parts.ledger = Some((ticket, format::decode(body).ok()?)),
                OUTDATED => parts.outdated_at = Some(ticket),
                USED => {}
                lane => parts.slices.push((lane, ticket, format::decode(body).ok()?)),
            }
        }
        Some(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned() {
        let ledger = LedgerCount { base: 100, slices: vec![(1, Tally::of(2))] };
        let parts = TotalParts {
            slices: vec![(3, 7, SliceCount::Likes(Tally::of(5)))],
            outdated_at: Some(8),
            ledger: Some((9, ledger)),
        };
        let bytes = b"\0\x03\0\0\0\0\0\0\0\x07\0\0\x04\x01\0\x0a\0\
            \xff\xfe\0\0\0\0\0\0\0\x08\0\0\0\
            \xff\xff\0\0\0\0\0\0\0\x09\0\0\x06\x01\x64\x01\x01\x04\0";
        assert_eq!(parts.encode(), bytes);
        assert_eq!(TotalParts::decode(bytes).as_ref(), Some(&parts));
        assert_eq!(TotalParts::decode(&bytes[..bytes.len() - 1]), None);
        let lasting = [b"\xff\xfd\0\0\0\0\0\0\0\x06\0\0\0", &bytes[..]].concat();
        assert_eq!(TotalParts::decode(&lasting).as_ref(), Some(&parts));
        assert_eq!([&lasting[..], bytes].map(TotalParts::used_ms), [Some(6), None]);
        assert!(parts.current_ledger().is_some());
        assert_eq!(TotalParts { outdated_at: Some(9), ..parts }.current_ledger(), None);
    }
}
