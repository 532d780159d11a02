//! Where everything lives in Redis. This is a stored format: the tests pin it with literal values.
//!
//! A key is `prefix:format:{tag}:kind…`. The tag names a *lane*, so all of a lane's keys share a cluster slot and one
//! script call can change them together. An id always comes last, so no id can make one key look like another.

use crate::ids::{Namespace, Subject};
use crate::lanes::{Lane, Lanes};

/// The format that this release keeps.
pub const FORMAT: u8 = 2;
const SLOTS: u32 = 16_384;

#[derive(Debug)]
struct LaneTag {
    slot: u16,
    /// `prefix:format:{tag}:`
    stem: String,
}

/// One deployment's keys.
#[derive(Debug)]
pub struct Keyspace {
    pub lanes: Lanes,
    tags: Vec<LaneTag>,
}

impl Keyspace {
    pub fn new(prefix: &str, format: u8, lanes: Lanes) -> Result<Self, &'static str> {
        if prefix.is_empty() || !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
            return Err("the key prefix must be made of letters, digits, _, - and .");
        }
        // Each lane's tag is the lowest number that hashes to the middle of its share of the slots, so that
        // primaries with equal slot ranges get equal numbers of lanes.
        let mut tag_of_slot = vec![None; SLOTS as usize];
        let mut numbers = 0u32..;
        let tags = (0..u32::from(lanes.count())).map(|lane| {
            let slot = (2 * lane + 1) * SLOTS / (2 * u32::from(lanes.count()));
            loop {
                if let Some(tag) = tag_of_slot[slot as usize] {
                    return LaneTag { slot: slot as u16, stem: format!("{prefix}:{format}:{{{tag}}}:") };
                }
                let number = numbers.next().unwrap_or_default();
                let crc = crc16::State::<crc16::XMODEM>::calculate(number.to_string().as_bytes());
                tag_of_slot[usize::from(crc) % SLOTS as usize].get_or_insert(number);
            }
        });
        Ok(Self { lanes, tags: tags.collect() })
    }

    pub fn slot(&self, lane: Lane) -> u16 {
        self.tags[usize::from(lane)].slot
    }

    /// A hash from user to stamp, and nothing else.
    pub fn members(&self, subject: &Subject, shard: u16) -> String {
        let digits = [shard / 1000, shard / 100 % 10, shard / 10 % 10, shard % 10].map(|digit| b'0' + digit as u8);
        let shard_text = str::from_utf8(&digits).unwrap_or_default();
        self.join(self.lanes.of_shard(shard), &["m", shard_text, ":", subject.ns.as_str(), ":", subject.id.as_str()])
    }

    pub fn of_subject(&self, kind: SubjectKey, lane: Lane, subject: &Subject) -> String {
        let kind = match kind {
            SubjectKey::Head => "h:",
            SubjectKey::Total => "t:",
            SubjectKey::TotalCopy => "tr:",
            SubjectKey::Item => "i:",
            SubjectKey::ItemCopy => "ir:",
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
            LaneKey::OutboxUsers => "outbox-users",
            LaneKey::Resident => "resident",
            LaneKey::Changed => "changed",
            LaneKey::Publishing => "publishing",
            LaneKey::HotReports => "hot-reports",
            LaneKey::HotKeys => "hot-keys",
            LaneKey::HotPins => "hot-pins",
            LaneKey::Origins => "origins",
        };
        self.join(lane, &[kind])
    }

    /// The pub/sub channel on which origins tell each other of invalidations.
    pub fn invalidations(&self) -> String {
        self.join(0, &["invalidations"])
    }

    pub fn lane_of_key(&self, key: &str) -> Option<Lane> {
        self.lanes.all().find(|lane| key.starts_with(&self.tags[usize::from(*lane)].stem))
    }

    /// A pattern that matches every key, and nothing of another prefix or format.
    pub fn pattern(&self) -> String {
        format!("{}{{*", self.tags[0].stem.split('{').next().unwrap_or_default())
    }

    fn join(&self, lane: Lane, parts: &[&str]) -> String {
        let stem = &self.tags[usize::from(lane)].stem;
        let mut key = String::with_capacity(stem.len() + parts.iter().map(|part| part.len()).sum::<usize>());
        key.push_str(stem);
        key.extend(parts.iter().copied());
        key
    }
}

#[derive(Clone, Copy, Debug)]
pub enum SubjectKey {
    /// The tally of a slice's members, and whether the database's rows have all been merged in.
    Head,
    /// Each slice's count as it was last published, and what the database had for the rest.
    Total,
    TotalCopy,
    Item,
    ItemCopy,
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
    /// A stream of accepted operations that the database may lack.
    Outbox,
    /// The outbox's backlog, its relay's lease, what Kafka holds of it, and the note that shows a restart or a failover.
    OutboxState,
    /// A stream that names, under the id of an outbox entry, those of its users who may have a row in the database already.
    OutboxUsers,
    /// Lists of the lane's heads and totals that do not expire, by when they were last known to be in use.
    Resident,
    /// Lists of the subjects whose slices have changed since they were published into their totals.
    Changed,
    /// Those of them that are being published.
    Publishing,
    HotReports,
    HotKeys,
    HotPins,
    /// What each origin is doing, for the dashboard.
    Origins,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_keys_are_pinned() {
        let keys = Keyspace::new("seawall", FORMAT, Lanes::default()).unwrap();
        let subject = Subject::parse("posts", "a:{b}").unwrap();
        let lines = [
            keys.members(&subject, 17),
            keys.of_subject(SubjectKey::Head, 1, &subject),
            keys.of_subject(SubjectKey::Total, keys.lanes.home_of(&subject), &subject),
            keys.of_namespace(NamespaceKey::Generation, 0, &subject.ns),
            keys.of_lane(LaneKey::Outbox, 15),
            keys.of_lane(LaneKey::OutboxState, 15),
            keys.invalidations(),
            keys.pattern(),
        ];
        assert_eq!(
            lines,
            [
                "seawall:2:{20261}:m0017:posts:a:{b}",
                "seawall:2:{20261}:h:posts:a:{b}",
                "seawall:2:{3635}:t:posts:a:{b}",
                "seawall:2:{1768}:generation:posts",
                "seawall:2:{48623}:outbox",
                "seawall:2:{48623}:outbox-state",
                "seawall:2:{1768}:invalidations",
                "seawall:2:{*",
            ]
        );
    }

    #[test]
    fn the_other_kinds_of_key_are_pinned() {
        use {LaneKey::*, NamespaceKey::*, SubjectKey::*};
        let (keys, subject) =
            (Keyspace::new("s", FORMAT, Lanes::default()).unwrap(), Subject::parse("n", "a").unwrap());
        let all = [
            &[TotalCopy, Item, ItemCopy, ItemLease].map(|kind| keys.of_subject(kind, 0, &subject))[..],
            &[FilterState, FilterBits].map(|kind| keys.of_namespace(kind, 0, &subject.ns)),
            &[OutboxUsers, Resident, HotReports, HotKeys, HotPins].map(|kind| keys.of_lane(kind, 0)),
        ];
        assert_eq!(
            all.concat().join(" ").replace("s:2:{1768}:", ""),
            "tr:n:a i:n:a ir:n:a il:n:a filter-state:n filter-bits:n outbox-users resident hot-reports hot-keys hot-pins"
        );
    }

    #[test]
    fn a_prefix_cannot_hold_a_tag_of_its_own() {
        assert!(Keyspace::new("a{b}", FORMAT, Lanes::default()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, ..crate::seeded() })]

        #[test]
        fn lanes_sit_evenly_over_primaries(lanes in 1..=1_024u16, primaries in 1..40usize) {
            let keys = Keyspace::new("p", FORMAT, lanes.try_into().unwrap()).unwrap();
            let mut held = vec![0; primaries];
            for lane in keys.lanes.all() {
                held[usize::from(keys.slot(lane)) * primaries / SLOTS as usize] += 1;
            }
            prop_assert!(held.iter().max().unwrap() - held.iter().min().unwrap() <= 1);
            prop_assert_eq!(keys.lanes.all().flat_map(|lane| keys.lanes.shards(lane)).count(), 1_024);
        }
    }
}
