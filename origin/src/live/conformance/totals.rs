//! Cached totals, their parts and their lives.

use super::*;
use crate::model::SliceCount::{InLedger, Likes, Unknown};
use crate::model::{LedgerCount, SliceCount, TotalParts};

const BRIEF: Duration = Duration::from_millis(1);

fn of_slices(slices: &[(Lane, u64, SliceCount)]) -> TotalParts {
    TotalParts { slices: slices.into(), ..TotalParts::default() }
}

fn of_ledger(ticket: u64, base: u64) -> TotalParts {
    TotalParts {
        ledger: Some((ticket, LedgerCount { base, slices: vec![(LANE, tally([like(1), clap(1, 2, 3)]))] })),
        ..TotalParts::default()
    }
}

/// A tally of more than 255 bytes.
fn widest() -> Tally {
    let mut tally = Tally::of(1 << 40);
    (0..64).for_each(|slot| tally.add_to_reaction(slot, 1 << 50));
    tally
}

fn outdating() -> TotalParts {
    TotalParts { outdated_at: Some(0), ..TotalParts::default() }
}

async fn begin(tier: Tier<'_>, subject: &Subject) -> u64 {
    one(tier.begin_totals(&[subject]).await).ticket
}

async fn publish(tier: Tier<'_>, subject: &Subject, parts: TotalParts, life: Duration) {
    one(tier.publish(&[(subject, parts, life)]).await);
}

async fn total(tier: Tier<'_>, subject: &Subject) -> TotalParts {
    TotalParts::decode(&one(tier.totals(&[subject]).await)).unwrap()
}

/// The base in the Ledger's part, if that is current.
async fn base(tier: Tier<'_>, subject: &Subject) -> Option<u64> {
    total(tier, subject).await.current_ledger().map(|count| count.base)
}

pub async fn the_highest_ticket_wins_part_by_part(tier: Tier<'_>) {
    let subjects: Vec<_> = awkward_names().iter().map(post).chain((0..600).map(|id| post(format!("p{id}")))).collect();
    let subjects = Vec::from_iter(&subjects);
    let tickets = async || Vec::from_iter(all(tier.begin_totals(&subjects).await).iter().map(|begun| begun.ticket));
    let (earlier, later) = (tickets().await, tickets().await);
    let first = |index: usize| TotalParts {
        slices: vec![
            (0, TODAY + 1, Likes(Tally::of(index as u64))),
            (1, TODAY, Likes(Tally::of(9))),
            (2, TODAY, Unknown(5)),
        ],
        ..of_ledger(later[index], index as u64)
    };
    let second = |index: usize| TotalParts {
        slices: vec![(0, TODAY, Likes(Tally::of(7))), (1, TODAY + 1, InLedger), (255, 1, Likes(widest()))],
        ..of_ledger(earlier[index], 1_000)
    };
    // Half of the subjects get them in the other order.
    for turn in 0..2 {
        let parts = |index| if index % 2 == turn { first(index) } else { second(index) };
        let totals = subjects.iter().enumerate().map(|(index, subject)| (*subject, parts(index), LONG));
        assert_eq!(all(tier.publish(&Vec::from_iter(totals)).await).len(), subjects.len());
    }

    let (stored, begun) = (all(tier.totals(&subjects).await), all(tier.begin_totals(&subjects).await));
    assert_eq!([stored.len(), begun.len()], [subjects.len(); 2]);
    for (index, (stored, begun)) in stored.iter().zip(begun).enumerate() {
        let (mut wanted, second) = (first(index), second(index));
        wanted.slices[1] = second.slices[1].clone();
        wanted.slices.push(second.slices[2].clone());
        assert_eq!(TotalParts::decode(stored), Some(held(tier, wanted)));
        assert_eq!((&begun.total, begun.ticket > later[index]), (stored, tier.is_shared()));
    }
}

pub async fn outdating_spares_only_what_was_begun_after_it(tier: Tier<'_>) {
    let subject = post(1);
    // The first time there is no total yet.
    for round in 0..3 {
        let before = begin(tier, &subject).await;
        publish(tier, &subject, outdating(), LONG).await;
        assert_eq!(base(tier, &subject).await, None);
        let after = begin(tier, &subject).await;
        publish(tier, &subject, of_ledger(before, 100), LONG).await;
        assert_eq!(base(tier, &subject).await, None);
        assert_eq!(total(tier, &subject).await.ledger.is_some(), tier.is_shared(), "it is kept for an outage");
        publish(tier, &subject, of_ledger(after, round), LONG).await;
        assert_eq!(base(tier, &subject).await, held(tier, Some(round)));
    }

    // This one was begun by a clock that has been set back since.
    publish(tier, &subject, of_ledger(begin(tier, &subject).await + 1_000 * LONG_MS, 7), LONG).await;
    publish(tier, &subject, outdating(), LONG).await;
    assert_eq!(base(tier, &subject).await, None);
    publish(tier, &subject, of_ledger(begin(tier, &subject).await, 8), LONG).await;
    assert_eq!(base(tier, &subject).await, held(tier, Some(8)));
}

/// What outdated it may have expired meanwhile.
pub async fn a_ledger_part_that_comes_late_is_dropped(tier: Tier<'_>) {
    let subject = post(1);
    let ticket = begin(tier, &subject).await.saturating_sub(6_000_000);
    publish(tier, &subject, of_ledger(ticket, 1), LONG).await;
    assert_eq!(total(tier, &subject).await, TotalParts::default());
}

pub async fn a_total_expires_unless_it_is_ahead_of_the_ledger(tier: Tier<'_>) {
    let [counted, unknown, lasting, brief] = [1, 2, 3, 4].map(post);
    let in_ledger = || of_slices(&[(0, 1, InLedger)]);
    publish(tier, &counted, of_slices(&[(1, 1, Likes(Tally::of(1)))]), BRIEF).await;
    publish(tier, &unknown, in_ledger(), Duration::from_millis(100)).await;
    publish(tier, &unknown, of_slices(&[(1, 1, Unknown(1))]), BRIEF).await;
    publish(tier, &lasting, in_ledger(), LONG).await;
    // A brief life shortens none.
    for subject in [&counted, &unknown, &lasting] {
        publish(tier, subject, in_ledger(), BRIEF).await;
    }
    publish(tier, &brief, in_ledger(), Duration::from_millis(300)).await;
    until(async || total(tier, &brief).await == TotalParts::default()).await;
    for (subject, slices) in [(&counted, 2), (&unknown, 2), (&lasting, 1)] {
        assert_eq!(total(tier, subject).await.slices.len(), held(tier, slices));
    }

    // Nobody has liked it in its home lane, and the sweeper must find it there all the same.
    assert_eq!(tier.sweep(tier.lanes().home_of(&counted), Duration::ZERO, 1).await.unwrap(), held(tier, 1));
    assert_eq!(total(tier, &counted).await.slices.len(), held(tier, 2));
}
