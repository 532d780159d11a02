//! The LiveTier on one Redis or a Redis Cluster. Each folder has one part of it, with the Lua that it runs, and makes
//! one script call for each lane that its input touches. `seawall_shared::keys` names the keys.

mod client;
pub mod doctor;
mod hot;
mod items;
mod likes;
mod outboxes;
mod retire;
mod roster;
mod standbys;
mod totals;
mod upkeep;

use seawall_shared::keys::LaneKey;
use seawall_shared::lanes::{Lane, Lanes};

pub use self::client::Redis;
use crate::live::{Primary, Tier};

impl Tier for Redis {
    fn lanes(&self) -> Lanes {
        self.keys.lanes
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_up(&self, lane: Lane) -> bool {
        self.topology().owner(lane).is_some_and(|node| node.breaker.is_up())
    }

    fn has_replicas(&self) -> bool {
        self.topology().primaries.iter().any(|node| node.breaker.is_up() && node.can_replicate())
    }

    fn primaries(&self) -> Vec<Primary> {
        let topology = self.topology();
        let primaries = topology.primaries.iter().enumerate().map(|(index, node)| {
            let vitals = node.vitals();
            Primary {
                address: node.breaker.address.clone(),
                up: node.breaker.is_up(),
                lanes: topology.lanes_of(index).count(),
                replicas: vitals.replicas,
                used_bytes: vitals.used_bytes,
                max_bytes: vitals.max_bytes,
                commands: vitals.commands,
            }
        });
        primaries.collect()
    }
}

impl Redis {
    fn lane_keys(&self, lane: Lane, kinds: &[LaneKey]) -> Vec<String> {
        kinds.iter().map(|kind| self.keys.of_lane(*kind, lane)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;
    use std::time::Duration;

    use seawall_shared::ids::{Subject, User};
    use seawall_shared::keys::FORMAT;
    use seawall_shared::register::Register;

    use super::client::Call;
    use super::*;
    use crate::config::RedisConfig;
    use crate::live::{Keeper, LiveLikes, LiveTotals, LiveUpkeep, Outboxes};
    use crate::model::{Change, SliceChanges, SliceCount, TotalParts, format};
    use crate::support::unique_token;

    async fn connect(prefix: &str, format: u8) -> Arc<Redis> {
        let url = std::env::var("SEAWALL_TEST_REDIS").expect("SEAWALL_TEST_REDIS is not set: use ./x test rust");
        let (urls, timeout) = (vec![url.into()], Duration::from_secs(10));
        let config = RedisConfig { urls, prefix: prefix.into(), timeout, ..RedisConfig::default() };
        let redis = Redis::connect(&config, format, Lanes::default()).await.unwrap();
        assert!(redis.lanes().all().all(|lane| redis.is_up(lane)), "Redis is not there");
        redis
    }

    use crate::live::Unloaded;

    crate::live::conformance::suite!(connect(&unique_token(), FORMAT).await);

    #[tokio::test]
    async fn clearing_spares_unread_outboxes_and_the_keys_of_others() {
        let (prefix, subject) = (unique_token(), Subject::parse("n", "a").unwrap());
        let tiers = [connect(&prefix, 1).await, connect(&prefix, 2).await, connect(&format!("{prefix}0"), 1).await];
        let change = Change { user: User::parse("u", false).unwrap(), register: Register::new(true, 1), at_us: 1 };
        let (lane, pair) = (Lanes::default().of_user(&change.user), [(subject.clone(), change.user.clone())]);
        let groups = [SliceChanges { subject, lane, changes: vec![change] }];
        for tier in &tiers {
            tier.accept(&groups, &Unloaded::forced(), 9).await.remove(0).unwrap();
        }
        let (cleared, gone) = (&tiers[0], std::cell::Cell::new(0));
        cleared.clear(&|keys| gone.set(gone.get() + keys)).await.unwrap();
        assert_eq!(gone.get(), 4, "the head, the outbox's users, and the resident and changed sets");
        for (tier, is_kept) in tiers.iter().zip([false, true, true]) {
            assert_eq!(tier.members(&pair).await.remove(0).unwrap().register.is_some(), is_kept);
        }

        let (leases, unread) = cleared.take(&[lane], 9, Duration::from_secs(60)).await;
        assert_eq!(unread, groups);
        cleared.release(&leases, Some(Keeper::Ledger)).await;
        cleared.clear(&drop).await.unwrap();
        let outbox = cleared.lane_keys(lane, &[LaneKey::Outbox, LaneKey::OutboxState]);
        assert_eq!(cleared.run_one::<u8>(Call::new(lane, "EXISTS").arg(outbox)).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn an_outbox_entry_that_cannot_be_read_comes_with_its_lease() {
        let tier = connect(&unique_token(), FORMAT).await;
        let change = Change { user: User::parse("u", false).unwrap(), register: Register::new(true, 1), at_us: 1 };
        let groups = [SliceChanges { subject: Subject::parse("n", "a").unwrap(), lane: 0, changes: vec![change] }];
        // The first half of it can be read, and must not be given out twice.
        let entry = [format::encode(&groups[0]), vec![0xff]].concat();
        let add = Call::new(0, "XADD").arg(tier.keys.of_lane(LaneKey::Outbox, 0)).arg("*");
        tier.run_one::<()>(add.arg(("size", 2, "changes", &entry[..]))).await.unwrap();
        tier.accept(&groups, &Unloaded::forced(), 9).await.remove(0).unwrap();

        let (leases, readable) = tier.take(&[0], 9, Duration::from_secs(60)).await;
        assert_eq!((&leases[0].unreadable, &readable[..]), (&vec![entry], &groups[..]));
        tier.release(&leases, Some(Keeper::Ledger)).await;
        assert_eq!(tier.waiting(&[0]).await, [0; 0]);
    }

    #[tokio::test]
    async fn only_the_first_changes_of_an_empty_slice_are_named_as_new() {
        let (tier, subject) = (connect(&unique_token(), FORMAT).await, Subject::parse("n", "a").unwrap());
        let change = Change { user: User::parse("u", false).unwrap(), register: Register::new(true, 1), at_us: 1 };
        let lane = Lanes::default().of_user(&change.user);
        let groups = [SliceChanges { subject: subject.clone(), lane, changes: vec![change] }];
        let fence = tier.open(&[groups[0].slice()]).await.remove(0).unwrap().unwrap();
        let unloaded = Unloaded { empty: [(groups[0].slice(), fence)].into_iter().collect(), force: false };
        for new_subjects in [vec![subject], vec![]] {
            tier.accept(&groups, &unloaded, 9).await.remove(0).unwrap();
            let (leases, taken) = tier.take(&[lane], 9, Duration::from_secs(60)).await;
            assert_eq!((&leases[0].new_subjects, &taken[..]), (&new_subjects, &groups[..]));
            tier.release(&leases, Some(Keeper::Ledger)).await;
        }
    }

    #[tokio::test]
    async fn a_lease_names_the_users_who_may_have_rows_and_no_others() {
        let (tier, lanes) = (connect(&unique_token(), FORMAT).await, Lanes::default());
        let users = (0..).map(|number| User::parse(&format!("fan {number}"), number % 2 == 0).unwrap());
        let fans = Vec::from_iter(users.filter(|user| lanes.of_user(user) == 0).take(20));
        let likes = |id, fans: &[User]| {
            let like = |user: &User| Change { user: user.clone(), register: Register::new(true, 1), at_us: 1 };
            [SliceChanges {
                subject: Subject::parse("n", id).unwrap(),
                lane: 0,
                changes: fans.iter().map(like).collect(),
            }]
        };
        let loaded = likes("loaded", &[])[0].slice();
        let fence = tier.open(std::slice::from_ref(&loaded)).await.remove(0).unwrap().unwrap();
        let unloaded = Unloaded { empty: [(loaded, fence)].into_iter().collect(), force: true };
        let batches = [
            (likes("loaded", &fans[..12]), &fans[..0]),
            (likes("loaded", &fans[4..16]), &fans[4..12]),
            (likes("loaded", &fans[16..]), &fans[..0]),
            (likes("unloaded", &fans), &fans[..]),
        ];
        for (groups, _) in &batches {
            tier.accept(groups, &unloaded, 99).await.remove(0).unwrap();
        }
        for (_, known) in batches {
            let (leases, _) = tier.take(&[0], 1, Duration::from_secs(60)).await;
            assert_eq!(BTreeSet::from_iter(&leases[0].known_users), BTreeSet::from_iter(known));
            tier.release(&leases, Some(Keeper::Ledger)).await;
        }
        let left = Call::new(0, "XLEN").arg(tier.keys.of_lane(LaneKey::OutboxUsers, 0));
        assert_eq!(tier.run_one::<u8>(left).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn a_total_that_is_kept_gets_a_ttl_when_it_is_swept() {
        let (tier, subject) = (connect(&unique_token(), FORMAT).await, Subject::parse("n", "a").unwrap());
        let home = tier.lanes().home_of(&subject);
        let ttl = async || tier.run_one::<i64>(Call::new(home, "TTL").arg(tier.total_key(&subject, home))).await;
        for ticket in [1, 2] {
            let parts = TotalParts {
                slices: vec![(0, ticket, SliceCount::Likes(crate::model::Tally::of(1)))],
                ..TotalParts::default()
            };
            tier.publish(&[(&subject, parts, Duration::from_secs(10))]).await.remove(0).unwrap();
            assert_eq!(ttl().await.unwrap(), -1);
            tokio::time::sleep(Duration::from_millis(2)).await;
            assert_eq!(tier.sweep(home, Duration::ZERO, 9).await.unwrap(), 1);
            assert!(ttl().await.unwrap() > 60);
        }
    }
}
