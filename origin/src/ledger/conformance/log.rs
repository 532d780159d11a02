//! The cases of [`LogTables`](crate::ledger::LogTables).

use std::ops::Range;
use std::time::Duration;

use futures_util::future::{join, join_all};

use super::*;
use crate::ledger::{LogRow, Settings};
use crate::model::{Logged, Made, Ruling, Via};

pub(super) fn logging() -> Merging {
    Merging { log: Some(Made::here(Via::Import)), ..Merging::in_background() }
}

/// Each row's last number, and its writes.
async fn read(ledger: &dyn Tested, lane: Lane, stretch: Range<u64>) -> Vec<(u64, Vec<Logged>)> {
    let mut rows = ledger.log_rows(&[(lane, stretch)]).await.unwrap();
    rows.sort_by_key(|stored| stored.number);
    rows.iter().map(|stored| (stored.number, stored.passage().unwrap().writes)).collect()
}

async fn append(ledger: &dyn Tested, lanes: &[Lane], each: u64) {
    let of_lane = |lane| (0..each).map(move |version| (lane, Logged::Ruling(Ruling::Erasure(user("ann")), version)));
    ledger.append(&LogRow::pack(&Made::here(Via::Moderation), lanes.iter().copied().flat_map(of_lane))).await.unwrap();
}

pub async fn the_log_has_the_winners_in_order(ledger: &dyn Tested) {
    let (lane, ann) = (lane_of(&user("ann")), |register| by("a", "ann", register));
    ledger.apply(&[ann(like(2))]).await;
    assert_eq!(ledger.log_heads().await.unwrap().numbers, []);
    for registers in [&[unlike(1), unlike(3), reaction(4, 1, 2)][..], &[like(1)], &[like(5)]] {
        ledger.merge(&groups(&Vec::from_iter(registers.iter().copied().map(ann))), logging()).await.unwrap();
    }
    for _ in 0..2 {
        ledger.remove(&groups(&[ann(like(5))]), false, true).await.unwrap();
    }
    let won = |won, previous| Logged::Like(post("a"), ann(won).1, Some(previous));
    let expected = [
        (2, vec![won(unlike(3), like(2)), won(reaction(4, 1, 2), unlike(3))]),
        (3, vec![won(like(5), reaction(4, 1, 2))]),
        (4, vec![Logged::Moved(post("a"), ann(like(5)).1)]),
    ];
    assert_eq!(read(ledger, lane, 0..9).await, expected);
    assert_eq!(read(ledger, lane, 0..1).await, expected[..1]);
    assert_eq!(read(ledger, lane, 1..3).await, expected[..2]);
    assert_eq!(read(ledger, lane, 2..3).await, expected[1..2]);
    assert_eq!(read(ledger, lane ^ 1, 0..9).await, []);

    let (before_us, heads) = (ledger.now_us().await.unwrap(), ledger.log_heads().await.unwrap());
    assert_eq!((heads.numbers, heads.settings.get(Settings::SCHEMA)), (vec![(lane, 4)], Some(2)));
    assert!((before_us..=ledger.now_us().await.unwrap()).contains(&heads.now_us));
}

pub async fn the_log_has_no_gaps_under_concurrent_merges(ledger: &dyn Tested) {
    let lane = lane_of(&user("ann"));
    let merges = (0..30).map(async |id: u8| {
        let names = if id.is_multiple_of(2) { ["ann", "bob"] } else { ["bob", "ann"] };
        ledger.merge(&groups(&names.map(|name| by(&id.to_string(), name, like(1)))), logging()).await.unwrap()
    });
    let follow = async {
        let mut numbers = Vec::new();
        while let passed @ ..30 = numbers.last().copied().unwrap_or(0) {
            numbers.extend(read(ledger, lane, passed..30).await.into_iter().map(|(number, _)| number));
        }
        numbers
    };
    let (_, numbers) = tokio::time::timeout(Duration::from_secs(60), join(join_all(merges), follow)).await.unwrap();
    assert_eq!(numbers, Vec::from_iter(1..=30));
}

pub async fn the_log_is_trimmed_from_its_oldest_rows(ledger: &dyn Tested) {
    let starts = async |since_us| {
        let mut starts = ledger.log_starts(since_us).await.unwrap();
        starts.sort_unstable();
        starts
    };
    append(ledger, &[1, 2], 501).await;
    let between_us = ledger.now_us().await.unwrap() + 1;
    while ledger.now_us().await.unwrap() <= between_us {}
    append(ledger, &[2, 3], 7).await;
    assert_eq!(Vec::from_iter(read(ledger, 2, 499..502).await.iter().map(|(number, _)| *number)), [500, 501, 508]);
    assert_eq!(starts(0).await, [(1, 0), (2, 0), (3, 0)]);
    assert_eq!(starts(between_us).await, [(1, 501), (2, 501), (3, 0)]);

    for trimmed in [3, 1, 0] {
        assert_eq!(ledger.trim_log(between_us, 3).await.unwrap(), trimmed);
    }
    assert_eq!(starts(0).await, [(1, 501), (2, 501), (3, 0)]);
    assert_eq!(read(ledger, 2, 0..508).await.len(), 1);
}
