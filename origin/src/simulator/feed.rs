//! The change feed by itself, on a Ledger in memory.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use seawall_shared::ids::User;
use seawall_shared::lanes::{Lane, Lanes};

use crate::changes::Feed;
use crate::config::{ChangesConfig, LikesConfig};
use crate::ledger::{Journal, LogRow, LogTables};
use crate::model::{Cursor, Logged, Made, Passage, Ruling, Via};
use crate::stores::sqlite::simulated::Database;
use crate::support::simulation::simulate;

async fn feed() -> (Arc<Feed>, Arc<dyn LogTables>) {
    let lanes = Lanes::try_from(3).unwrap();
    let ledger = Database::new(lanes).connect().await;
    let (likes, journal) = (LikesConfig { lanes, ..LikesConfig::default() }, Journal::new(ledger.clone(), lanes));
    (Feed::new(ChangesConfig::default(), &likes, ledger.clone(), journal), ledger)
}

async fn append(log: &dyn LogTables, lane: Lane, versions: Range<u64>) {
    let erasure = Ruling::Erasure(User::parse("u", false).unwrap());
    let writes = versions.map(|version| (lane, Logged::Ruling(erasure.clone(), version)));
    log.append(&LogRow::pack(&Made::here(Via::Moderation), writes)).await.unwrap();
}

fn version(write: &Logged) -> u64 {
    if let Logged::Ruling(_, version) = write { *version } else { 0 }
}

fn versions(passages: &[Passage]) -> Vec<u64> {
    passages.iter().flat_map(|passage| &passage.writes).map(version).collect()
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 32, ..crate::support::seeded() })]

    #[test]
    fn pages_have_each_wanted_write_once_and_each_lane_in_order(
        commits in prop::collection::vec((0..3u16, 1..700u64), 0..8),
        limit in 20..1_000usize,
        one_in in prop::sample::select(vec![1, 3, 900]),
    ) {
        simulate(1, None, async {
            let ((feed, log), mut written) = (feed().await, [0, 1 << 20, 2 << 20]);
            let mut cursor = feed.start().await.unwrap();
            for (lane, size) in commits {
                let next = &mut written[usize::from(lane)];
                append(&*log, lane, *next..*next + size).await;
                *next += size;
            }
            let (is_wanted, mut read) = (|_: &Made, write: &Logged| version(write).is_multiple_of(one_in), Vec::new());
            loop {
                let page = feed.read(&cursor, limit, Duration::ZERO, &is_wanted).await.unwrap();
                let again = feed.read_again(&page.first, &page.next, &is_wanted).await.unwrap();
                assert!(versions(&page.passages).len() <= limit && versions(&page.passages) == versions(&again.passages));
                if page.passages.is_empty() {
                    break;
                }
                read.extend(versions(&page.passages));
                cursor = page.next;
            }
            read.sort_by_key(|version| version >> 20);
            let all = (0..3).flat_map(|lane| (lane as u64) << 20..written[lane]);
            assert_eq!(read, Vec::from_iter(all.filter(|version| version % one_in == 0)));
        });
    }
}

#[test]
fn a_cursor_that_would_skip_something_is_gone() {
    simulate(1, None, async {
        let (feed, log) = feed().await;
        let start = feed.start().await.unwrap();
        let cause =
            async |cursor: &Cursor| feed.read(cursor, 9, Duration::ZERO, &|_, _| true).await.err().unwrap().to_string();
        append(&*log, 1, 0..2).await;
        log.trim_log(u64::MAX, 1).await.unwrap();
        assert!(cause(&start).await.contains("retention"));
        append(&*log, 1, 2..4).await;
        assert!(cause(&start).await.contains("retention"));

        let start = feed.start().await.unwrap();
        assert_eq!(versions(&feed.read(&start, 9, Duration::ZERO, &|_, _| true).await.unwrap().passages), [2, 3]);
        assert!(cause(&Cursor { deployment: 0, ..start.clone() }).await.contains("another deployment"));
        assert!(cause(&Cursor { passed: vec![0, 5, 0], ..start.clone() }).await.contains("beyond"));
        Journal::new(log, Lanes::default()).switch(Some(false)).await.unwrap();
        assert!(cause(&start).await.contains("has been off"));
    });
}
