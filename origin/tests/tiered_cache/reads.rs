use std::time::Duration;

use futures_util::future::join_all;
use seawall_origin::{Policy, Problem, Source as Tier, TieredCache};

use crate::source::{Source, read, read_patiently, subject};

#[tokio::test]
async fn a_crowd_over_several_caches_loads_once() {
    let source = Source::new();
    source.set("a", Ok("1"));
    let caches = [source.cache().await, source.cache().await, source.cache().await];
    let texts = join_all(caches.iter().cycle().take(900).map(|cache| read_patiently(cache, "a"))).await;
    assert_eq!(texts, ["1"; 900]);
    assert_eq!(source.loads(), [["a"]]);
}

#[tokio::test]
async fn a_batch_loads_its_distinct_misses_together_and_answers_in_order() {
    let source = Source::new();
    ["a", "b", "c"].into_iter().for_each(|id| source.set(id, Ok(id)));
    read_patiently(&source.cache().await, "b").await;
    let reads = source.cache().await.get_many(&["c", "b", "absent", "a", "c"].map(subject)).await;
    let reads: Vec<_> = reads.into_iter().map(Result::unwrap).collect();
    let bodies: Vec<_> = reads.iter().map(|read| read.value.as_ref().map(|item| item.body()[0])).collect();
    assert_eq!(bodies, [Some(b'c'), Some(b'b'), None, Some(b'a'), Some(b'c')]);
    assert_eq!([reads[0].source, reads[1].source], [Tier::Loader, Tier::Redis]);
    assert_eq!(source.loads(), [&["b"][..], &["c", "absent", "a"]]);
}

#[tokio::test]
async fn an_error_is_passed_on_and_neither_cached_nor_left_holding_the_lease() {
    let source = Source::new();
    let (cache, other) = (source.cache().await, source.cache().await);
    source.set("a", Err(Problem::new(502, "the warehouse is away")));
    assert_eq!(read(&cache, "a").await, Err(Problem::new(502, "the warehouse is away")));
    source.set("a", Ok("1"));
    assert_eq!([read(&other, "a").await.unwrap(), read(&cache, "a").await.unwrap()], ["1", "1"]);
}

#[tokio::test]
async fn a_value_near_its_end_is_served_while_it_is_loaded_again() {
    let source = Source::new();
    let mut policy = Policy::default();
    (policy.memory_ttl, policy.redis_ttl) = (Duration::ZERO, Duration::from_secs(4));
    let cache = source.cache_with(|builder| builder.policy(subject("a").ns, policy)).await;
    source.set("a", Ok("old"));
    read_patiently(&cache, "a").await;
    source.set("a", Ok("new"));

    source.hold_next_load();
    let mut ages_ms = Vec::new();
    while source.loads().len() < 2 {
        let read = cache.get(&subject("a")).await.unwrap();
        assert_eq!((read.source, &read.value.unwrap().body()[..]), (Tier::Redis, &b"old"[..]));
        ages_ms.push(read.age_ms);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(ages_ms.last() > Some(&900), "its age grows as its end nears: {ages_ms:?}");
    source.release();
    while read_patiently(&cache, "a").await != "new" {}
    assert_eq!(source.loads().len(), 2);
}

#[tokio::test]
async fn the_memory_tier_is_bounded_in_bytes() {
    let source = Source::new();
    let cache = source.cache_with(|builder| builder.memory_bytes(10_000)).await;
    let subjects: Vec<_> = (0..1_000).map(|number| subject(&number.to_string())).collect();
    cache.get_many(&subjects).await;
    let reads = cache.get_many(&subjects).await.into_iter().flatten();
    let hits = reads.filter(|read| read.source == Tier::Memory).count();
    // It has room for 24, and evicts after each few dozen insertions.
    assert!(hits < 150, "{hits} hits");
}

#[tokio::test]
async fn wrong_settings_are_named() {
    let connect = async |url: &str, prefix| {
        let connected = TieredCache::builder([url]).prefix(prefix).connect(async |_, _| Ok(Vec::new())).await;
        connected.err().unwrap().detail
    };
    assert!(connect("127.0.0.1", "fine").await.contains("URL"));
    assert!(connect("127.0.0.1", "{a}").await.contains("prefix"));
}

#[tokio::test]
async fn a_life_that_redis_cannot_hold_is_refused() {
    let mut policy = Policy::default();
    policy.missing_ttl = Duration::MAX;
    let builder = TieredCache::builder(Vec::<String>::new()).policy(subject("a").ns, policy);
    let refusal = builder.connect(|_, _| async { Ok(Vec::new()) }).await.err().unwrap();
    assert_eq!(refusal.detail, "the missing_ttl of \"goods\" must be from 1 ms to a year");
}
