//! A slice's head as Redis holds it. `head.lua` writes it. Numbers are big-endian.
//!
//! | Bytes | Field | |
//! |---|---|---|
//! | 1 | loaded | 1 if all of the Ledger's rows have been merged in |
//! | 8 | likes | how many of the members that are present like the subject |
//! | 6 | rev | counts the changes to the members; a head with 0 has none, and expires |
//! | 6 | forced | when a write was last accepted without loading, or the head was unloaded; or 0 |
//! | 1 + n | token | made with the head; a load that began before a wipe or a sweep holds another |
//! | 1 + n | cursor | how far a load has come |
//! | 9 each | reactions | a reaction and its summed amounts, with `likes` taken off the first; none while every like is plain |

use redis::{FromRedisValue, ParsingError, Value};

use crate::model::Tally;

#[derive(Debug, PartialEq)]
pub struct StoredHead {
    pub is_loaded: bool,
    pub tally: Tally,
    pub revision: u64,
    pub forced_ms: u64,
    pub token: String,
}

impl StoredHead {
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        let mut take = |length| bytes.split_off(..length);
        let (is_loaded, mut tally) = (take(1)? == [1], Tally::default());
        tally.likes = number(take(8)?) as i64;
        let (revision, forced_ms) = (number(take(6)?), number(take(6)?));
        let mut text = || take(1).and_then(|length| take(length[0].into()));
        let (token, _cursor) = (str::from_utf8(text()?).ok()?.to_owned(), text()?);
        for [reaction, sum @ ..] in bytes.as_chunks::<9>().0 {
            tally.add_to_reaction((*reaction).into(), i64::from_be_bytes(*sum));
        }
        Some(Self { is_loaded, tally, revision, forced_ms, token })
    }
}

impl FromRedisValue for StoredHead {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        Self::decode(&Vec::from_redis_value(value)?).ok_or_else(|| "a head is damaged".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned() {
        let bytes =
            b"\x01\0\0\0\0\0\0\x01\x02\0\0\0\0\0\x03\0\0\0\0\0\x04\x02ab\x01c\x01\xff\xff\xff\xff\xff\xff\xff\xfe";
        let StoredHead { is_loaded, tally, revision, forced_ms, token } = StoredHead::decode(bytes).unwrap();
        assert_eq!((is_loaded, tally.likes, revision, forced_ms, &*token), (true, 258, 3, 4, "ab"));
        assert_eq!(tally.reactions(), [0, -2]);
        assert_eq!(StoredHead::decode(&bytes[..24]), None);
    }
}
