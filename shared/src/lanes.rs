//! How all data is split into lanes. This is a stored format: the tests pin it with literal values.
//!
//! A lane is the unit of atomicity and of placement: one Redis slot, and the sharding key of the database's tables.

use xxhash_rust::xxh64::xxh64;

use crate::ids::{Subject, User};

/// How many hashes one subject's likers are spread over.
const SHARDS: u16 = 1_024;

/// The same on every platform and in every release.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    xxh64(bytes, 0)
}

pub fn subject_hash(subject: &Subject) -> u64 {
    xxh64(subject.id.as_str().as_bytes(), stable_hash(subject.ns.as_str().as_bytes()))
}

/// Likes are sharded by user. Sharding by subject would send all of a viral post to one key.
pub fn shard_of(user: &User) -> u16 {
    (stable_hash(user.key().as_bytes()) % u64::from(SHARDS)) as u16
}

pub type Lane = u16;

/// One deployment's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "u16")]
pub struct Lanes(u16);

impl Default for Lanes {
    fn default() -> Self {
        Self(16)
    }
}

impl TryFrom<u16> for Lanes {
    type Error = &'static str;

    fn try_from(count: u16) -> Result<Self, Self::Error> {
        (1..=SHARDS).contains(&count).then_some(Self(count)).ok_or("the number of lanes must be from 1 to 1024")
    }
}

impl Lanes {
    pub fn count(self) -> u16 {
        self.0
    }

    pub fn all(self) -> std::ops::Range<Lane> {
        0..self.0
    }

    pub fn of_shard(self, shard: u16) -> Lane {
        shard % self.0
    }

    /// The lane that holds this user's likes of every subject.
    pub fn of_user(self, user: &User) -> Lane {
        self.of_shard(shard_of(user))
    }

    /// The lane that holds this subject's cached total and cached item.
    pub fn home_of(self, subject: &Subject) -> Lane {
        (subject_hash(subject) % u64::from(self.0)) as Lane
    }

    pub fn shards(self, lane: Lane) -> impl Iterator<Item = u16> {
        (lane..SHARDS).step_by(self.0.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_pinned() {
        assert_eq!(stable_hash(b""), 0xef46_db37_51d8_e999);
        assert_eq!(stable_hash(b"abc"), 0x44bc_2cf5_ad77_0999);
        assert_eq!(shard_of(&User::parse("abc", false).unwrap()), 0x999 % 1024);
    }

    #[test]
    fn users_spread_evenly_over_lanes() {
        let mut users = [0; 16];
        for n in 0..16_000 {
            users[usize::from(Lanes::default().of_user(&User::parse(&n.to_string(), false).unwrap()))] += 1;
        }
        assert!(users.iter().all(|count| (880..1120).contains(count)), "{users:?}");
    }

    #[test]
    fn there_is_at_least_one_lane_and_at_most_one_for_each_shard() {
        assert_eq!([0, 1, SHARDS, SHARDS + 1].map(|count| Lanes::try_from(count).is_ok()), [false, true, true, false]);
    }
}
