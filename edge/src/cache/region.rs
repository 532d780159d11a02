//! The tier that the isolates of one data centre share: the Cache API. When it fails, it counts as empty.

use seawall_shared::freshness::{COUNT, ITEM};
use seawall_shared::url;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;

use super::snapshot::{Key, Snapshot, Value};
use crate::platform::{Fetched, js, now_ms, object, within};
use crate::semaphore::Semaphore;

/// The version of what is stored is part of the name. Unlike the default cache, a named one never answers clients.
const CACHE_NAME: &str = "seawall-v1";
const METADATA_HEADER: &str = "seawall-label";
pub const LOOK_UP_MS: u64 = 250;

/// A snapshot apart from its body, kept in one header as percent-encoded JSON.
#[derive(Serialize, Deserialize)]
struct Metadata {
    value: Value,
    born_ms: u64,
    max_stale_ms: u64,
}

pub struct Region<'a> {
    base_url: String,
    room: &'a Semaphore,
}

impl<'a> Region<'a> {
    /// Cloudflare asks for keys on the Worker's own `host`. `deployment` keeps what different origins said apart.
    pub fn new(host: &str, deployment: &str, room: &'a Semaphore) -> Self {
        Self { base_url: format!("https://{host}/{}", url::encode(deployment)), room }
    }

    fn address(&self, key: &Key) -> String {
        format!("{}{}", self.base_url, key.path())
    }

    pub async fn get(&self, key: &Key) -> Option<Snapshot> {
        let (is_count, now_ms) = (matches!(key, Key::Count(_)), now_ms());
        let look_up = async {
            let found = js::open_cache(CACHE_NAME).await.ok()?.find(&self.address(key)).await.ok()?;
            Fetched::read(found.dyn_ref()?, Some(self.room).filter(|_| !is_count), now_ms, now_ms + LOOK_UP_MS).await
        };
        let stored = within(LOOK_UP_MS, look_up).await??;
        let Metadata { value, born_ms, max_stale_ms } =
            serde_json::from_str(&url::decode(&stored.headers.get(METADATA_HEADER)?).ok()?).ok()?;
        let freshness = if is_count { COUNT } else { ITEM };
        Some(Snapshot { value, body: stored.blob(), born_ms, max_stale_ms, freshness })
    }

    pub async fn put(&self, key: &Key, snapshot: &Snapshot) -> Option<()> {
        let Snapshot { born_ms, max_stale_ms, freshness, .. } = *snapshot;
        let json = serde_json::to_string(&Metadata { value: snapshot.value.clone(), born_ms, max_stale_ms }).ok()?;
        // The Cache API serves nothing past `max-age`, so that covers the stale time too; the metadata tells the age.
        let life_ms = freshness.bound_ms.saturating_add(max_stale_ms).saturating_sub(snapshot.age_ms(now_ms()));
        let headers = object([
            ("cache-control", format!("max-age={}", life_ms.div_ceil(1_000)).into()),
            (METADATA_HEADER, url::encode(&json).as_ref().into()),
        ]);
        let response = js::Response::new(&snapshot.body, &object([("headers", headers)]));
        js::open_cache(CACHE_NAME).await.ok()?.put(&self.address(key), &response).await.ok().map(drop)
    }

    pub async fn delete(&self, key: &Key) -> Option<()> {
        js::open_cache(CACHE_NAME).await.ok()?.delete(&self.address(key)).await.ok().map(drop)
    }
}
