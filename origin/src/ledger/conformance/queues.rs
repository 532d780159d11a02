//! The cases of [`QueueTables`](crate::ledger::QueueTables).

use std::time::Duration;

use super::log::logging;
use super::*;
use crate::ledger::{emptied, read_rows, stuck_rows};
use crate::model::Repair;

fn repairs(lane: Lane, id: &str) -> Repairs {
    Repairs::new([(lane, Repair::Item(post(id)))])
}

fn keys(rows: &[Queued]) -> Vec<(Lane, u64)> {
    rows.iter().map(|row| (row.lane, row.number)).collect()
}

pub async fn a_merge_queues_its_repairs_and_roll_ups(ledger: &dyn Tested) {
    ledger.apply(&[by("lost", "ann", like(9))]).await;
    assert_eq!(ledger.length(Queue::Repairs).await.unwrap(), 0);
    let first = ledger.all_due(Queue::RollUps).await;
    assert_eq!(records::<Subject>(&first), [post("lost")]);
    ledger.finish(Queue::RollUps, &keys(&first), &[]).await.unwrap();

    let writes = groups(&[by("won", "ann", reaction(1, 2, 3)), by("lost", "ann", unlike(1))]);
    ledger.merge(&writes, Merging { repair: true, ..Merging::in_background() }).await.unwrap();
    let (repairs, roll_ups) = (ledger.all_due(Queue::Repairs).await, ledger.all_due(Queue::RollUps).await);
    assert_eq!(records::<Repair>(&repairs), Vec::from_iter(writes.into_iter().map(Repair::Likes)));
    assert_eq!(records::<Subject>(&roll_ups), [post("won")]);
    assert_eq!([repairs[0].lane, roll_ups[0].lane], [lane_of(&user("ann")); 2]);
}

pub async fn a_write_whose_repairs_fail_leaves_nothing(ledger: &dyn Tested) {
    let (a, likes) = (post("a"), groups(&[by("a", "ann", like(1))]));
    let write_all = async || {
        [
            ledger.merge(&likes, Merging { repair: true, ..logging() }).await.is_ok(),
            ledger.write_item(&a, Some(b"1"), repairs(0, "a")).await.is_ok(),
            ledger.merge_bases(&[(a.clone(), 5)], 1, repairs(0, "a")).await.is_ok(),
        ]
    };
    ledger.tamper("ALTER TABLE repairs RENAME TO away").await;
    assert_eq!(write_all().await, [false; 3]);
    // The other way round: the log is the last thing that a merge writes.
    ledger.tamper("ALTER TABLE away RENAME TO repairs; ALTER TABLE changes RENAME TO away").await;
    assert!(ledger.merge(&likes, Merging { repair: true, ..logging() }).await.is_err());
    assert_eq!((ledger.register("a", "ann").await, ledger.stored("a").await), (None, StoredCounts::default()));
    assert_eq!(ledger.count_items(&a.ns).await.unwrap(), 0);
    assert_eq!([ledger.length(Queue::Repairs).await.unwrap(), ledger.length(Queue::RollUps).await.unwrap()], [0, 0]);

    ledger.tamper("ALTER TABLE away RENAME TO changes").await;
    assert_eq!(write_all().await, [true; 3]);
    assert_eq!(ledger.all_due(Queue::Repairs).await.len(), 3);
    assert_eq!(ledger.log_heads().await.unwrap().numbers, [(likes[0].lane, 1)]);
}

pub async fn rows_fall_due_and_are_finished_or_postponed(ledger: &dyn Tested) {
    let queue = Queue::Repairs;
    for (lane, id, delay_s) in
        [(3, "later", 600), (3, "first", 0), (3, "second", 0), (0, "other", 0), (9, "only later", 600)]
    {
        let repairs = Repairs { delay: Duration::from_secs(delay_s), ..repairs(lane, id) };
        ledger.record_repairs(Purpose::Likes, repairs).await.unwrap();
    }
    let named = |ids: &[&str]| Vec::from_iter(ids.iter().map(|id| Repair::Item(post(id))));
    let mut lateness = ledger.lateness(queue).await.unwrap();
    lateness.sort();
    assert!(matches!(lateness[..], [(0, 0..60_000), (3, 0..60_000), (9, -600_000..-540_000)]), "{lateness:?}");
    assert_eq!(records::<Repair>(&ledger.due(queue, &[0, 3, 9], 1).await.unwrap()), named(&["other", "first"]));
    let due = ledger.due(queue, &[3], 9).await.unwrap();
    assert_eq!(records::<Repair>(&due), named(&["first", "second"]));

    let before_us = ledger.now_us().await.unwrap();
    ledger.finish(queue, &keys(&due[..1]), &keys(&due[1..])).await.unwrap();
    assert_eq!(ledger.length(queue).await.unwrap(), 4);
    while ledger.due(queue, &[3], 9).await.unwrap().is_empty() {
        assert!(ledger.now_us().await.unwrap() < before_us + 60_000_000, "it never fell due again");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(ledger.now_us().await.unwrap() >= before_us + 1_000_000);

    let step = async || ledger.finish(queue, &keys(&ledger.all_due(queue).await[..1]), &[]).await;
    emptied(ledger, queue, Duration::from_secs(60), step).await.unwrap();
    assert_eq!(ledger.length(queue).await.unwrap(), 2);
}

pub async fn each_queue_keeps_its_own_rows_byte_for_byte(ledger: &dyn Tested) {
    let queues = [Queue::Repairs, Queue::RollUps, Queue::StuckLikes, Queue::Unreadable];
    let entries =
        |queue| vec![(0, vec![queue as u8]), (3, Vec::new()), (9, Vec::from_iter((0..=255).cycle().take(99_000)))];
    for queue in queues {
        ledger.enqueue(queue, &entries(queue)).await.unwrap();
    }
    for queue in queues {
        let rows = ledger.all_due(queue).await;
        assert_eq!(Vec::from_iter(rows.iter().map(|row| (row.lane, row.records.clone()))), entries(queue));
        assert_eq!(ledger.lateness(queue).await.unwrap().len(), 3);
        ledger.finish(queue, &keys(&rows[1..]), &keys(&rows[..1])).await.unwrap();
        assert_eq!(ledger.length(queue).await.unwrap(), 1);
    }
}

pub async fn a_row_that_cannot_be_read_is_set_aside(ledger: &dyn Tested) {
    let (queue, likes) = (Queue::StuckLikes, groups(&[by("a", "ann", like(1))]));
    let (lane, readable) = stuck_rows(&likes).remove(0);
    ledger.enqueue(queue, &[(lane, vec![0xff]), (lane, readable.clone())]).await.unwrap();
    let read = read_rows::<SliceChanges>(ledger, queue, ledger.all_due(queue).await).await.unwrap();
    assert_eq!(read, [(keys(&ledger.all_due(queue).await)[0], likes)]);
    assert_eq!(ledger.length(queue).await.unwrap(), 1);

    let aside = Vec::from_iter(ledger.all_due(Queue::Unreadable).await.into_iter().map(|row| (row.lane, row.records)));
    assert_eq!(aside, [(lane, vec![2, 0xff])]);
    assert_eq!(Queue::of_readable(&aside[0].1), None);
    assert_eq!(Queue::of_readable(&queue.unreadable(lane, &readable).1), Some((queue, &readable[..])));
}
