//! The outboxes, their leases and their marks.

use super::*;
use crate::live::{KafkaMark, Lease};

pub async fn a_full_outbox_refuses_and_changes_nothing(tier: Tier<'_>) {
    let [first, refused] = [1, 2].map(|id| group(tier, &post(id), &[like(1); 3]));
    let elsewhere = group_of(&post(2), 0, [(users(tier, 0, 1).remove(0), like(1))]);
    one(tier.accept(&[first], &Unloaded::forced(), 3).await);
    let results = tier.accept(&[refused.clone(), elsewhere], &Unloaded::forced(), 3).await;
    let taken: Vec<_> = results.into_iter().map(|result| result.ok().map(|group| group.taken().is_some())).collect();
    assert_eq!(taken, either(tier, [None, Some(true)], [Some(false); 2]));
    assert_eq!(members(tier, &refused).await, [Member::default(); 3]);
    let sizes: Vec<_> = all(tier.backlogs(&[LANE, 1, 0]).await).iter().map(|backlog| backlog.operations).collect();
    assert_eq!(sizes, held(tier, [3, 0, 1]));
    assert_eq!(tier.waiting(&[LANE, 1, 0]).await, held(tier, vec![LANE, 0]));

    relay(tier, Keeper::Ledger).await;
    assert_eq!(one(tier.accept(&[refused], &Unloaded::forced(), 3).await).taken().is_some(), tier.is_shared());
}

pub async fn entries_stay_until_their_lease_has_a_keeper(tier: Tier<'_>) {
    // The later ones change nothing here, but the Ledger must hear of them all the same.
    let groups = [3, 2, 1].map(|version| group(tier, &post(1), &[clap(version, 1, 2), unlike(version)]));
    for group in &groups {
        accept(tier, group, true).await;
    }
    for (keeper, left) in [(None, 6), (Some(Keeper::Ledger), 2)] {
        let (leases, taken) = tier.take(&[0, LANE], 4, LONG).await;
        assert_eq!(taken, held(tier, &groups[..2]));
        let sizes: Vec<_> = leases.iter().map(|lease| (lease.lane, lease.operations)).collect();
        assert_eq!(sizes, held(tier, vec![(LANE, 4)]));
        assert_eq!(tier.take(&[LANE], 4, LONG).await.1, []);
        assert_eq!(tier.release(&leases, keeper).await, held(tier, vec![true]));
        assert_eq!(tier.release(&leases, Some(Keeper::Ledger)).await, held(tier, vec![false]));
        assert_eq!(backlog(tier).await.operations, held(tier, left));
    }
    assert_eq!(relay(tier, Keeper::Ledger).await, held(tier, &groups[2..]));
    let empty = backlog(tier).await;
    assert_eq!((empty.operations, empty.oldest_ms, empty.in_kafka_since_ms), (0, empty.now_ms, None));
    assert_eq!(tier.waiting(&[LANE]).await, [0; 0]);
}

pub async fn a_lease_runs_out_unless_it_is_renewed(tier: Tier<'_>) {
    let changes = group(tier, &post(1), &[like(1)]);
    accept(tier, &changes, true).await;
    let (lost, _) = tier.take(&[LANE], 1, Duration::from_millis(1)).await;
    tick(tier).await;
    let (leases, taken) = tier.take(&[LANE], 1, Duration::from_millis(1)).await;
    assert_eq!(taken, held(tier, vec![changes]));
    tier.renew(&leases, LONG).await;
    tier.renew(&lost, Duration::ZERO).await;
    tick(tier).await;
    assert_eq!(tier.take(&[LANE], 1, LONG).await.1, []);
    assert_eq!(tier.release(&lost, Some(Keeper::Ledger)).await, held(tier, vec![false]));
    assert_eq!(backlog(tier).await.operations, held(tier, 1));
    let both: Vec<Lease> = lost.into_iter().chain(leases).collect();
    assert_eq!(tier.release(&both, Some(Keeper::Ledger)).await, held(tier, vec![false, true]));

    tier.renew(&both, LONG).await;
    let later = group(tier, &post(2), &[like(1)]);
    accept(tier, &later, true).await;
    assert_eq!(relay(tier, Keeper::Ledger).await, held(tier, vec![later]), "a lease that has ended was renewed");
}

pub async fn a_mark_follows_what_waits_in_kafka(tier: Tier<'_>) {
    let (subject, mut times_ms) = (post(1), Vec::new());
    for version in [1, 2] {
        tick(tier).await;
        accept(tier, &group(tier, &subject, &[like(version)]), true).await;
        times_ms.push(backlog(tier).await.oldest_ms);
        relay(tier, Keeper::Kafka).await;
    }
    let (first_ms, last_ms) = (times_ms[0], times_ms[1]);
    assert_eq!(head(tier, &subject).await, unknown(tier, first_ms));
    for (step, time_ms, mark_ms) in [
        (KafkaMark::Restore, 5, Some(first_ms)),
        (KafkaMark::Advance, 5, Some(first_ms)),
        (KafkaMark::Advance, last_ms, Some(last_ms)),
        (KafkaMark::Advance, last_ms + 1, None),
        (KafkaMark::Restore, last_ms + 1, Some(last_ms + 1)),
    ] {
        tier.mark(step, &[(LANE, time_ms)]).await;
        assert_eq!(backlog(tier).await.in_kafka_since_ms, held(tier, mark_ms));
    }
    assert_eq!(head(tier, &subject).await, Head::InLedger);
}
