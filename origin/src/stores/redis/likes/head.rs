//! A slice's head as Redis holds it. `head.lua` writes it. Numbers are big-endian.
//!
//! | Bytes | Field | |
//! |---|---|---|
//! | 1 | loaded | 1 if all of the Ledger's rows have been merged in |
//! | 8 | likes | how many of the members that are present like the subject |
//! | 6 | rev | counts the changes to the members; a head with 0 has none, and expires |
//! | 6 | forced | when a write was last accepted without loading, or the head was unloaded; or 0 |
//! | 6 | used | when members were last merged in |
//! | 1 | room | how many more members fit in the head, or -1 once one has gone to its shard's key |
//! | n + 1 | first members | for each, the byte 2, its user, the byte 3 and its register; then a zero |
//! | 1 + n | token | made with the head; a load that began before a wipe or a sweep holds another |
//! | 1 + n | cursor | how far a load has come |
//! | 9 each | reactions | a reaction and its summed amounts, with `likes` taken off the first; none while every like is plain |

use std::ffi::CStr;
use std::ops::Range;

use redis::{FromRedisValue, ParsingError, Value};
use seawall_shared::ids::User;
use seawall_shared::register::Register;

use super::layout::Stored;
use crate::live::Member;
use crate::model::Tally;

#[derive(Debug, PartialEq)]
pub struct StoredHead {
    pub is_loaded: bool,
    pub tally: Tally,
    pub revision: u64,
    pub forced_ms: u64,
    pub used_ms: u64,
    is_spilled: bool,
    bytes: Vec<u8>,
    /// Where in them these are.
    first: Range<usize>,
    token: Range<usize>,
}

impl StoredHead {
    fn decode(bytes: Vec<u8>) -> Option<Self> {
        let number =
            |field: Range<usize>| Some(bytes.get(field)?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)));
        let text_at = |at: usize| Some(at + 1..at + 1 + usize::from(*bytes.get(at)?));
        let (is_loaded, mut tally) = (number(0..1)? == 1, Tally::default());
        tally.likes = number(1..9)? as i64;
        let (revision, forced_ms, used_ms) = (number(9..15)?, number(15..21)?, number(21..27)?);
        let is_spilled = number(27..28)? as i8 == -1;
        let first = 28..28 + CStr::from_bytes_until_nul(&bytes[28..]).ok()?.count_bytes();
        let token = text_at(first.end + 1)?;
        let cursor = text_at(token.end)?;
        for [reaction, sum @ ..] in bytes.get(cursor.end..)?.as_chunks::<9>().0 {
            tally.add_to_reaction((*reaction).into(), i64::from_be_bytes(*sum));
        }
        Some(Self { is_loaded, tally, revision, forced_ms, used_ms, is_spilled, bytes, first, token })
    }

    pub fn token(&self) -> String {
        String::from_utf8_lossy(&self.bytes[self.token.clone()]).into()
    }

    /// Those that the head itself holds.
    pub fn members(&self) -> impl Iterator<Item = (User, Register)> {
        self.entries().filter_map(|(key, register)| Some((User::from_key(key).ok()?, Stored::parse(register)?.0)))
    }

    /// `None` if the user's shard must be asked.
    pub fn member(&self, user: &User) -> Option<Member> {
        let register = self.entries().find(|(key, _)| *key == user.key()).and_then(|(_, text)| Stored::parse(text));
        (register.is_some() || !self.is_spilled)
            .then_some(Member { register: register.map(|stored| stored.0), loaded: self.is_loaded })
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let first = str::from_utf8(&self.bytes[self.first.clone()]).unwrap_or_default();
        first.split('\u{2}').filter_map(|entry| entry.split_once('\u{3}'))
    }
}

impl FromRedisValue for StoredHead {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        Self::decode(Vec::from_redis_value(value)?).ok_or_else(|| "a head is damaged".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned() {
        let bytes =
            b"\x01\0\0\0\0\0\0\x01\x02\0\0\0\0\0\x03\0\0\0\0\0\x04\0\0\0\0\0\x05\xff\x02an\x0314\x02\x01a\x037\0\
            \x02ab\x01c\x01\xff\xff\xff\xff\xff\xff\xff\xfe";
        let head = StoredHead::decode(bytes.into()).unwrap();
        assert_eq!(
            (head.is_loaded, head.tally.likes, head.revision, head.forced_ms, head.used_ms),
            (true, 258, 3, 4, 5)
        );
        assert_eq!((&*head.token(), head.tally.reactions()), ("ab", &[0, -2][..]));
        let members = [("an", false, 14), ("a", true, 7)];
        let members =
            members.map(|(name, visitor, stamp)| (User::parse(name, visitor).unwrap(), Register::from_stamp(stamp)));
        assert_eq!(Vec::from_iter(head.members()), members);
        assert_eq!(head.member(&User::parse("a", false).unwrap()), None);
        assert!((0..45).all(|length| StoredHead::decode(bytes[..length].into()).is_none()));
    }
}
