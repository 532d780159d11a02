//! Where everything lives in Redis. This is a stored format: the tests pin it with literal values.
//!
//! A key is `prefix:1:{tag}:kind…`. The tag names a *lane*, so all of a lane's keys share a cluster slot and one
//! script call can change them together. An id always comes last, so no id can make one key look like another.

use xxhash_rust::xxh64::xxh64;

use crate::ids::{Namespace, Subject, User};

const FORMAT_VERSION: u8 = 1;
const SLOTS: u32 = 16_384;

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

/// A group of shards that share one cluster slot.
pub type Lane = u16;

#[derive(Debug)]
struct LaneTag {
    slot: u16,
    /// `prefix:1:{tag}:`
    stem: String,
}

/// One deployment's keys.
#[derive(Debug)]
pub struct Keyspace {
    lanes: Vec<LaneTag>,
}

impl Keyspace {
    pub fn new(prefix: &str, lanes: u16) -> Result<Self, &'static str> {
        if !(1..=SHARDS).contains(&lanes) {
            return Err("the number of lanes must be from 1 to 1024");
        }
        if prefix.is_empty() || !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
            return Err("the key prefix must be made of letters, digits, _, - and .");
        }
        // Each lane's tag is the lowest number that hashes to the middle of its share of the slots, so that
        // primaries with equal slot ranges get equal numbers of lanes.
        let mut tag_of_slot = vec![None; SLOTS as usize];
        let mut numbers = 0u32..;
        let lanes = (0..u32::from(lanes)).map(|lane| {
            let slot = (2 * lane + 1) * SLOTS / (2 * u32::from(lanes));
            loop {
                if let Some(tag) = tag_of_slot[slot as usize] {
                    return LaneTag { slot: slot as u16, stem: format!("{prefix}:{FORMAT_VERSION}:{{{tag}}}:") };
                }
                let number = numbers.next().unwrap_or_default();
                let crc = crc16::State::<crc16::XMODEM>::calculate(number.to_string().as_bytes());
                tag_of_slot[usize::from(crc) % SLOTS as usize].get_or_insert(number);
            }
        });
        Ok(Self { lanes: lanes.collect() })
    }

    pub fn lane_count(&self) -> u16 {
        self.lanes.len() as u16
    }

    pub fn lanes(&self) -> std::ops::Range<Lane> {
        0..self.lane_count()
    }

    pub fn slot(&self, lane: Lane) -> u16 {
        self.lanes[usize::from(lane)].slot
    }

    fn lane_of_shard(&self, shard: u16) -> Lane {
        shard % self.lane_count()
    }

    /// The lane that holds this user's likes of every subject.
    pub fn lane_of_user(&self, user: &User) -> Lane {
        self.lane_of_shard(shard_of(user))
    }

    /// The lane that holds this subject's cached total and cached item.
    pub fn home_of(&self, subject: &Subject) -> Lane {
        (subject_hash(subject) % u64::from(self.lane_count())) as Lane
    }

    pub fn shards(&self, lane: Lane) -> impl Iterator<Item = u16> + use<> {
        (lane..SHARDS).step_by(self.lanes.len())
    }

    /// A hash from user to stamp, and nothing else.
    pub fn members(&self, subject: &Subject, shard: u16) -> String {
        let digits = [shard / 1000, shard / 100 % 10, shard / 10 % 10, shard % 10].map(|digit| b'0' + digit as u8);
        let shard_text = str::from_utf8(&digits).unwrap_or_default();
        self.join(self.lane_of_shard(shard), &["m", shard_text, ":", subject.ns.as_str(), ":", subject.id.as_str()])
    }

    pub fn of_subject(&self, kind: SubjectKey, lane: Lane, subject: &Subject) -> String {
        let kind = match kind {
            SubjectKey::Head => "h:",
            SubjectKey::Total => "t:",
            SubjectKey::TotalReplica => "tr:",
            SubjectKey::Item => "i:",
            SubjectKey::ItemReplica => "ir:",
            SubjectKey::ItemLease => "il:",
        };
        self.join(lane, &[kind, subject.ns.as_str(), ":", subject.id.as_str()])
    }

    pub fn of_namespace(&self, kind: NamespaceKey, lane: Lane, ns: &Namespace) -> String {
        let kind = match kind {
            NamespaceKey::Generation => "generation:",
            NamespaceKey::FilterState => "filter-state:",
            NamespaceKey::FilterBits => "filter-bits:",
        };
        self.join(lane, &[kind, ns.as_str()])
    }

    pub fn of_lane(&self, kind: LaneKey, lane: Lane) -> String {
        let kind = match kind {
            LaneKey::Outbox => "outbox",
            LaneKey::OutboxState => "outbox-state",
            LaneKey::Resident => "resident",
            LaneKey::HotReports => "hot-reports",
            LaneKey::HotKeys => "hot-keys",
            LaneKey::HotPins => "hot-pins",
        };
        self.join(lane, &[kind])
    }

    /// The pub/sub channel on which origins tell each other of invalidations.
    pub fn invalidations(&self) -> String {
        self.join(0, &["invalidations"])
    }

    fn join(&self, lane: Lane, parts: &[&str]) -> String {
        let stem = &self.lanes[usize::from(lane)].stem;
        let mut key = String::with_capacity(stem.len() + parts.iter().map(|part| part.len()).sum::<usize>());
        key.push_str(stem);
        key.extend(parts.iter().copied());
        key
    }
}

#[derive(Clone, Copy, Debug)]
pub enum SubjectKey {
    /// How many of the lane's members like the subject, and whether MySQL's rows have all been merged in.
    Head,
    /// Every lane's count as one cached value.
    Total,
    TotalReplica,
    Item,
    ItemReplica,
    /// The right to load an item and fill the cache with it.
    ItemLease,
}

#[derive(Clone, Copy, Debug)]
pub enum NamespaceKey {
    /// Items cached under another generation do not count; a flush changes it.
    Generation,
    FilterState,
    FilterBits,
}

#[derive(Clone, Copy, Debug)]
pub enum LaneKey {
    /// A stream of accepted operations that MySQL may lack.
    Outbox,
    /// The outbox's backlog, its relay's lease, what Kafka holds of it, and the note that shows a restart.
    OutboxState,
    /// The subjects that have members in the lane, by the time of last use.
    Resident,
    HotReports,
    HotKeys,
    HotPins,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_hash_is_pinned() {
        assert_eq!(stable_hash(b""), 0xef46_db37_51d8_e999);
        assert_eq!(stable_hash(b"abc"), 0x44bc_2cf5_ad77_0999);
        assert_eq!(shard_of(&User::parse("abc", false).unwrap()), 0x999 % 1024);
    }

    #[test]
    fn the_keys_are_pinned() {
        let keys = Keyspace::new("seawall", 16).unwrap();
        let subject = Subject::parse("posts", "a:{b}").unwrap();
        let lines = [
            keys.members(&subject, 17),
            keys.of_subject(SubjectKey::Head, 1, &subject),
            keys.of_subject(SubjectKey::Total, keys.home_of(&subject), &subject),
            keys.of_namespace(NamespaceKey::Generation, 0, &subject.ns),
            keys.of_lane(LaneKey::Outbox, 15),
            keys.of_lane(LaneKey::OutboxState, 15),
            keys.invalidations(),
        ];
        assert_eq!(
            lines,
            [
                "seawall:1:{20261}:m0017:posts:a:{b}",
                "seawall:1:{20261}:h:posts:a:{b}",
                "seawall:1:{3635}:t:posts:a:{b}",
                "seawall:1:{1768}:generation:posts",
                "seawall:1:{48623}:outbox",
                "seawall:1:{48623}:outbox-state",
                "seawall:1:{1768}:invalidations",
            ]
        );
    }

    #[test]
    fn the_other_kinds_of_key_are_pinned() {
        use {LaneKey::*, NamespaceKey::*, SubjectKey::*};
        let (keys, subject) = (Keyspace::new("s", 16).unwrap(), Subject::parse("n", "a").unwrap());
        let all = [
            &[TotalReplica, Item, ItemReplica, ItemLease].map(|kind| keys.of_subject(kind, 0, &subject))[..],
            &[FilterState, FilterBits].map(|kind| keys.of_namespace(kind, 0, &subject.ns)),
            &[Resident, HotReports, HotKeys, HotPins].map(|kind| keys.of_lane(kind, 0)),
        ];
        assert_eq!(
            all.concat().join(" ").replace("s:1:{1768}:", ""),
            "tr:n:a i:n:a ir:n:a il:n:a filter-state:n filter-bits:n resident hot-reports hot-keys hot-pins"
        );
    }

    #[test]
    fn users_spread_evenly_over_lanes() {
        let keys = Keyspace::new("seawall", 16).unwrap();
        let mut users = [0; 16];
        for n in 0..16_000 {
            users[usize::from(keys.lane_of_user(&User::parse(&n.to_string(), false).unwrap()))] += 1;
        }
        assert!(users.iter().all(|count| (880..1120).contains(count)), "{users:?}");
    }

    #[test]
    fn a_prefix_cannot_hold_a_tag_of_its_own() {
        assert!(Keyspace::new("a{b}", 16).is_err());
        assert!(Keyspace::new("a", 0).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, ..crate::seeded() })]

        #[test]
        fn lanes_sit_evenly_over_primaries(lanes in 1..=SHARDS, primaries in 1..40usize) {
            let keys = Keyspace::new("p", lanes).unwrap();
            let mut held = vec![0; primaries];
            for lane in keys.lanes() {
                held[usize::from(keys.slot(lane)) * primaries / SLOTS as usize] += 1;
            }
            prop_assert!(held.iter().max().unwrap() - held.iter().min().unwrap() <= 1);
            prop_assert_eq!(keys.lanes().flat_map(|lane| keys.shards(lane)).count(), usize::from(SHARDS));
        }
    }
}
