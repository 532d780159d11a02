//! A source that a test controls, and caches in front of it that stand for separate processes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_origin::{Builder, Bytes, Id, Loaded, Namespace, Problem, Subject, TieredCache};
use tokio::sync::watch;

const PATIENCE: Duration = Duration::from_secs(30);

pub fn subject(id: &str) -> Subject {
    Subject::parse("goods", id).unwrap()
}

#[derive(Clone)]
pub struct Source {
    prefix: String,
    rows: Arc<Mutex<HashMap<Id, Result<Bytes, Problem>>>>,
    /// The ids of each load so far.
    loads: watch::Sender<Vec<Vec<String>>>,
    /// The number of the load that must wait.
    held: watch::Sender<Option<usize>>,
}

impl Source {
    pub fn new() -> Self {
        let prefix = format!("test{:x}", fastrand::u64(..));
        Self { prefix, rows: Arc::default(), loads: watch::Sender::default(), held: watch::Sender::default() }
    }

    pub async fn cache(&self) -> TieredCache {
        self.cache_with(|builder| builder).await
    }

    pub async fn cache_with(&self, settings: impl FnOnce(Builder) -> Builder) -> TieredCache {
        let url = std::env::var("SEAWALL_TEST_REDIS").expect("SEAWALL_TEST_REDIS is not set: use ./x test rust");
        let source = self.clone();
        let builder = settings(TieredCache::builder([url]).prefix(&self.prefix));
        builder.connect(move |_: Namespace, ids| source.clone().load(ids)).await.unwrap()
    }

    pub fn set(&self, id: &str, row: Result<&'static str, Problem>) {
        self.rows.lock().insert(subject(id).id, row.map(Bytes::from));
    }

    /// The next load reads its rows, and then waits for [`Self::release`]. Later loads do not.
    pub fn hold_next_load(&self) {
        self.held.send_replace(Some(self.loads().len()));
    }

    pub fn release(&self) {
        self.held.send_replace(None);
    }

    pub fn loads(&self) -> Vec<Vec<String>> {
        self.loads.borrow().clone()
    }

    pub async fn until_loads(&self, count: usize) {
        let mut loads = self.loads.subscribe();
        tokio::time::timeout(PATIENCE, loads.wait_for(|loads| loads.len() >= count)).await.unwrap().unwrap();
    }

    async fn load(self, ids: Vec<Id>) -> Loaded {
        let found = |id: &Id| Some(self.rows.lock().get(id)?.clone().map(|body| (id.clone(), body)));
        let (loaded, mut number) = (ids.iter().filter_map(found).collect(), 0);
        self.loads.send_modify(|loads| {
            number = loads.len();
            loads.push(ids.iter().map(Id::to_string).collect());
        });
        self.held.subscribe().wait_for(|held| *held != Some(number)).await.unwrap();
        loaded
    }
}

/// An item's text, or "none".
pub async fn read(cache: &TieredCache, id: &str) -> Result<String, Problem> {
    let item = cache.get(&subject(id)).await?.value;
    Ok(item.map_or("none".into(), |item| String::from_utf8_lossy(item.body()).into_owned()))
}

/// Like [`read`], but goes on for longer than one reader would wait.
pub async fn read_patiently(cache: &TieredCache, id: &str) -> String {
    let answer = async {
        loop {
            match read(cache, id).await {
                Ok(text) => return text,
                Err(_) => tokio::task::yield_now().await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, answer).await.unwrap()
}
