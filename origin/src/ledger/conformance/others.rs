//! The cases of items, records, jobs and settings.

use std::time::Duration;

use futures_util::future::join_all;
use seawall_shared::ids::Id;

use super::facts::fact;
use super::*;
use crate::ledger::{FactKind, JobState, Kind, Record, Run, SCHEMA_VERSION, Settings, StoredJob, exclusively, in_turn};
use crate::support::clock;

const LONG: Duration = Duration::from_secs(600);

pub async fn items_are_kept_byte_for_byte(ledger: &dyn Tested) {
    let (ns, ids) = (post("a").ns, AWKWARD.map(|id| post(id).id));
    let put = async |subject: Subject, body: Option<&[u8]>| {
        ledger.write_item(&subject, body, Repairs::default()).await.unwrap()
    };
    for id in AWKWARD {
        put(post(id), Some(id.as_bytes())).await;
    }
    put(Subject::parse("q", "a").unwrap(), Some(b"elsewhere")).await;
    assert_eq!(paged(3, async |after, limit| ledger.item_ids(&ns, after, limit).await.unwrap()).await, ids);
    let mut found = ledger.items(&ns, &[&ids[..], &ids[..1], &[post("none").id]].concat()).await.unwrap();
    found.sort();
    assert_eq!(found, AWKWARD.map(|id| (post(id).id, id.as_bytes().into())));

    let large = b"\0\xff'\\".repeat(1 << 18);
    put(post("a"), Some(&large)).await;
    put(post("A"), None).await;
    put(post("none"), None).await;
    let asked = ["a", "A"].map(|id| Id::parse(id).unwrap());
    assert!(ledger.items(&ns, &asked).await.unwrap() == [(post("a").id, large.into())]);
    assert_eq!(ledger.count_items(&ns).await.unwrap(), 15);
}

pub async fn every_record_is_read_once(ledger: &dyn Tested) {
    let mut stored = Vec::new();
    for (version, name) in (1..).zip(AWKWARD) {
        let writes = [
            by("a", name, like(version)),
            by(name, "ann", unlike(version)),
            write(name, &visitor("ann"), reaction(version, 2, 3)),
        ];
        ledger.apply(&writes).await;
        stored.extend(writes.map(|(subject, change)| (Kind::Likes, Record::Like(subject, change))));
        ledger.merge_base(&post(name), version % 2, version).await;
        stored.push((Kind::Bases, Record::Base(post(name), version % 2, version)));
        let facts = FactKind::ALL.map(|kind| fact(kind, name, name, version));
        ledger.merge_facts(&facts).await.unwrap();
        stored.extend(facts.map(|fact| (Kind::Facts, Record::Fact(fact))));
        ledger.write_item(&post(name), Some(name.as_bytes()), Repairs::default()).await.unwrap();
        stored.push((Kind::Items, Record::Item(post(name), name.into())));
    }
    ledger.store_sum("without a base", 0, 0).await;
    for kind in Kind::ALL {
        let page = async |after: Option<&Record>, limit| {
            ledger.records(kind, after.map(Record::key).as_ref(), limit).await.unwrap()
        };
        let (found, expected) = (paged(5, page).await, Vec::from_iter(stored.iter().filter(|each| each.0 == kind)));
        assert_eq!(found.len(), expected.len(), "{kind:?}");
        expected.iter().for_each(|(_, record)| assert!(found.contains(record), "{record:?}"));
    }
}

pub async fn work_that_is_done_in_turns_starts_only_while_nobody_does_it(ledger: &dyn Tested) {
    let try_once = || in_turn(ledger, "job", async { 7 });
    assert_eq!(in_turn(ledger, "job", try_once()).await, Some(None));
    assert_eq!(try_once().await, Some(7));
}

pub async fn a_lease_has_one_holder_until_it_ends(ledger: &dyn Tested) {
    let lease = async |holder: &str, life| ledger.lease("job", holder, life).await.unwrap();
    let holders = ["a", "b", "c", "d", "e", "f"];
    let won = join_all(holders.map(|holder| lease(holder, LONG))).await;
    assert_eq!(won.iter().filter(|won| **won).count(), 1);
    let holder = holders[won.iter().position(|won| *won).unwrap()];
    ledger.release("job", "x").await.unwrap();
    assert_eq!([lease("x", LONG).await, lease(holder, LONG).await], [false, true]);
    assert!(ledger.lease("another job", "x", LONG).await.unwrap());

    ledger.release("job", holder).await.unwrap();
    assert_eq!([lease("x", LONG).await, lease("x", Duration::ZERO).await], [true, true]);
    assert_eq!([lease("y", LONG).await, lease("x", LONG).await], [true, false]);
}

pub async fn a_job_runs_alone_and_its_last_run_is_kept(ledger: &dyn Tested) {
    let run = Run { started_us: ledger.now_us().await.unwrap(), report: AWKWARD.concat() };
    assert!(run.started_us.abs_diff(clock::now_us()) < 60_000_000);
    let work = async {
        assert_eq!(exclusively(ledger, "job", async { Ok(()) }).await.unwrap(), None);
        assert_eq!(ledger.last_run("job").await.unwrap(), None);
        ledger.record_run("job", run.clone()).await
    };
    assert_eq!(exclusively(ledger, "job", work).await.unwrap(), Some(()));
    assert_eq!(exclusively(ledger, "job", ledger.last_run("job")).await.unwrap(), Some(Some(run)));
    assert_eq!(ledger.last_run("another job").await.unwrap(), None);
}

pub async fn a_queued_job_changes_only_while_it_runs(ledger: &dyn Tested) {
    let job = |id: &str, added_us| StoredJob {
        id: id.into(),
        state: JobState::Running,
        done: 0,
        added_us,
        body: b"\0\xff'".into(),
    };
    let [newer, older] = [job("a", 20), job("b", 10)];
    for job in [&newer, &older] {
        ledger.add_job(job).await.unwrap();
    }
    assert_eq!(ledger.running_jobs(9).await.unwrap(), [older.clone(), newer.clone()]);
    assert_eq!((ledger.running_jobs(1).await.unwrap().len(), ledger.count_running_jobs().await.unwrap()), (1, 2));

    let done = StoredJob { state: JobState::Done, done: 7, body: Vec::new(), ..older.clone() };
    ledger.save_job(&done).await.unwrap();
    // An origin that has lost the lease may still save its step.
    ledger.save_job(&older).await.unwrap();
    assert_eq!((ledger.job("b").await.unwrap(), ledger.job("'").await.unwrap()), (Some(done), None));
    ledger.expire_jobs(30).await.unwrap();
    assert_eq!((ledger.job("b").await.unwrap(), ledger.running_jobs(9).await.unwrap()), (None, vec![newer]));
}

pub async fn the_first_start_records_the_shape(ledger: &dyn Tested) {
    let verify =
        async |lanes: u16, uses_redis| Settings::verify(ledger, lanes.try_into().unwrap(), uses_redis).await.unwrap();
    assert_eq!(ledger.settings().await.unwrap().schema(), SCHEMA_VERSION);
    assert_eq!(verify(16, false).await, Ok(()));
    assert!(verify(8, false).await.unwrap_err().contains("set likes.lanes = 16"));
    ledger.record_settings(&[(Settings::USES_REDIS, 1)], false).await.unwrap();
    assert!(verify(16, true).await.unwrap_err().contains("is used without Redis"));
    ledger.record_settings(&[(Settings::USES_REDIS, 1)], true).await.unwrap();
    assert_eq!(verify(16, true).await, Ok(()));
    ledger.tamper("DROP TABLE settings").await;
    assert!(verify(16, true).await.unwrap_err().contains("run `seawall migrate`"));
}

pub async fn an_empty_batch_is_no_error(ledger: &dyn Tested) {
    assert!(ledger.breaker().is_up());
    assert!(ledger.apply(&[]).await.is_empty());
    assert_eq!(ledger.registers(Purpose::Likes, &[]).await.unwrap(), []);
    assert!(ledger.small_slices(Purpose::Likes, &[], 1).await.unwrap().is_empty());
    assert!(ledger.counts(Purpose::Counts, &[]).await.unwrap().is_empty());
    assert!(ledger.rolled_up(&[]).await.unwrap().is_empty());
    assert_eq!(ledger.miscounted(&[]).await, []);
    assert_eq!(ledger.items(&post("a").ns, &[]).await.unwrap(), []);
    assert!(ledger.due(Queue::Repairs, &[], 1).await.unwrap().is_empty());
    assert_eq!(ledger.lateness(Queue::RollUps).await.unwrap(), []);
    ledger.forget(&[]).await.unwrap();
    ledger.store_sums(&[], false).await.unwrap();
    ledger.merge_bases(&[], 1, Repairs::default()).await.unwrap();
    ledger.merge_facts(&[]).await.unwrap();
    ledger.remove(&[], true, true).await.unwrap();
    assert!(ledger.sums(&[]).await.unwrap().is_empty());
    ledger.record_repairs(Purpose::Likes, Repairs::default()).await.unwrap();
    ledger.enqueue(Queue::StuckLikes, &[]).await.unwrap();
    ledger.finish(Queue::Repairs, &[], &[]).await.unwrap();
    ledger.record_settings(&[], true).await.unwrap();

    let before = ledger.round_trips(Purpose::Items);
    ledger.items(&post("a").ns, &AWKWARD.map(|id| post(id).id)).await.unwrap();
    assert_eq!(ledger.round_trips(Purpose::Items), before + 1);
}

pub async fn origins_check_in(ledger: &dyn Tested) {
    crate::support::roster::check(ledger, ledger.breaker().store != "SQLite").await;
}
