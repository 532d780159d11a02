//! A thousand readers miss one item at once, and the slow source is asked once.
//!
//!     cargo run --example tiered_cache -- redis://127.0.0.1:6379

use std::time::Duration;

use seawall_origin::{Id, Loaded, Namespace, Policy, Subject, TieredCache};

async fn load_prices(ns: Namespace, ids: Vec<Id>) -> Loaded {
    println!("loading {} id(s) of {ns}", ids.len());
    tokio::time::sleep(Duration::from_millis(100)).await;
    Ok(ids.into_iter().filter(|id| id.as_str() == "kettle").map(|id| (id, r#"{"price":"19.90"}"#.into())).collect())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give a Redis URL, such as redis://127.0.0.1:6379")?;
    let kettle = Subject::parse("goods", "kettle")?;
    let mut policy = Policy::default();
    policy.redis_ttl = Duration::from_secs(60);
    let cache =
        TieredCache::builder([url]).prefix("example").policy(kettle.ns.clone(), policy).connect(load_prices).await?;

    cache.invalidate(&kettle).await?;
    for read in futures_util::future::join_all((0..1_000).map(|_| cache.get(&kettle))).await {
        read?;
    }
    let read = cache.get(&kettle).await?;
    println!("{:?} from {:?}", read.value.map(|item| item.body().clone()), read.source);
    Ok(())
}
