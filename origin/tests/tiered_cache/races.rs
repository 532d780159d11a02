//! Each test holds a load at the moment at which it has read its rows.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::join;

use crate::source::{Source, read, read_patiently, subject};

/// A source with the item `a`, whose first load will wait.
fn slow_source() -> Source {
    let source = Source::new();
    source.set("a", Ok("old"));
    source.hold_next_load();
    source
}

#[tokio::test]
async fn a_slow_load_that_ends_after_an_update_fills_no_tier() {
    for (is_elsewhere, is_flush) in [(false, false), (true, false), (false, true), (true, true)] {
        let source = slow_source();
        let (loading, other) = (source.cache().await, source.cache().await);
        let update = async {
            source.until_loads(1).await;
            source.set("a", Ok("new"));
            let (writer, item) = (if is_elsewhere { &other } else { &loading }, subject("a"));
            // An error asks for another try, which a busy machine can make necessary.
            while if is_flush { writer.flush(&item.ns).await } else { writer.invalidate(&item).await }.is_err() {}
            source.release();
        };
        join!(read_patiently(&loading, "a"), update);
        for cache in [&loading, &other, &source.cache().await] {
            assert_eq!(read_patiently(cache, "a").await, "new");
        }
        assert_eq!(source.loads().len(), 2);
    }
}

#[tokio::test]
async fn a_reader_after_an_update_does_not_wait_for_the_load_from_before_it() {
    let source = slow_source();
    let cache = source.cache().await;
    let update = async {
        source.until_loads(1).await;
        source.set("a", Ok("new"));
        while cache.invalidate(&subject("a")).await.is_err() {}
        assert_eq!(read_patiently(&cache, "a").await, "new");
        source.release();
    };
    join!(read_patiently(&cache, "a"), update);
    assert_eq!(read_patiently(&cache, "a").await, "new");
    assert_eq!(read_patiently(&source.cache().await, "a").await, "new");
}

#[tokio::test]
async fn a_load_that_outlasts_its_lease_keeps_it() {
    let source = slow_source();
    let (loading, waiting) = (source.cache().await, source.cache().await);
    // Each reader gives up after 1.5 s, and a lease lasts 1 s.
    assert_eq!(read(&loading, "a").await.unwrap_err().status, 503);
    assert_eq!(read(&waiting, "a").await.unwrap_err().status, 503);
    source.release();
    assert_eq!(read_patiently(&waiting, "a").await, "old");
    assert_eq!(source.loads().len(), 1);
}

#[tokio::test]
async fn a_holder_that_freezes_is_replaced_and_cannot_fill_when_it_wakes() {
    let source = slow_source();
    let (thaw, frozen) = std::sync::mpsc::channel();
    let holder = in_another_process(&source, async move |source| {
        let cache = source.cache().await;
        // Blocking the runtime's one thread stops the renewals too.
        let freeze = source.until_loads(1).map(|()| frozen.recv().unwrap());
        join!(read_patiently(&cache, "a"), freeze).0
    });
    source.until_loads(1).await;
    source.set("a", Ok("new"));
    assert_eq!(read_patiently(&source.cache().await, "a").await, "new");
    source.release();
    thaw.send(()).unwrap();
    assert_eq!(holder.await.unwrap(), "new");
    assert_eq!(read_patiently(&source.cache().await, "a").await, "new");
    assert_eq!(source.loads().len(), 2);
}

#[tokio::test]
async fn when_the_holder_dies_one_of_those_who_wait_takes_over() {
    let source = slow_source();
    let survivors = [source.cache().await, source.cache().await, source.cache().await];
    let holder = in_another_process(&source, async |source| {
        let cache = source.cache().await;
        _ = read(&cache, "a").now_or_never();
        source.until_loads(1).await;
    });
    holder.await.unwrap();
    let reads = survivors.iter().cycle().take(30).map(|cache| read_patiently(cache, "a"));
    let texts = tokio::time::timeout(Duration::from_secs(5), join_all(reads)).await.unwrap();
    assert_eq!(texts, ["old"; 30]);
    assert_eq!(source.loads().len(), 2);
}

#[tokio::test]
async fn the_first_reader_hangs_up_while_fifty_wait() {
    let source = slow_source();
    let cache = source.cache().await;
    let mut first = read(&cache, "a").boxed();
    assert!((&mut first).now_or_never().is_none());
    source.until_loads(1).await;
    let mut others: Vec<_> = (0..50).map(|_| read(&cache, "a").boxed()).collect();
    assert!(others.iter_mut().all(|other| other.now_or_never().is_none()));
    drop(first);
    source.release();
    assert_eq!(join_all(others).await, vec![Ok("old".to_owned()); 50]);
    assert_eq!(source.loads().len(), 1);
}

/// Runs on a runtime of its own, all of whose tasks end with `work`.
fn in_another_process<T: Send + 'static>(
    source: &Source,
    work: impl AsyncFnOnce(Source) -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    let source = source.clone();
    tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work(source))
    })
}
