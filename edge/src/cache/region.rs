//! The tier that the isolates of one data centre share: the Cache API. When it fails, it counts as empty.

use seawall_shared::freshness::{COUNT, ITEM};
use seawall_shared::url;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;

use super::snapshot::{Key, Snapshot, Value};
use crate::isolate::Scope;
use crate::platform::{Fetched, js, now_ms, object, within};

/// The version of what is stored is part of the name. Unlike the default cache, a named one never answers clients.
const CACHE_NAME: &str = "seawall-v1";
const LABEL_HEADER: &str = "seawall-label";
pub const LOOK_UP_MS: u64 = 250;

/// A snapshot apart from its body, kept in one header as percent-encoded JSON.
#[derive(Serialize, Deserialize)]
struct Label {
    value: Value,
    born_ms: u64,
    max_stale_ms: u64,
}

/// The first origin's URL keeps two deployments in one zone apart.
fn address(scope: &Scope, key: &Key) -> String {
    format!("{}{}", scope.isolate.settings.origin_urls.first().map_or("", String::as_str), key.path())
}

pub async fn get(scope: &Scope, key: &Key) -> Option<Snapshot> {
    let look_up = async {
        let found = js::open_cache(CACHE_NAME).await.ok()?.find(&address(scope, key)).await.ok()?;
        Fetched::read(found.dyn_ref()?, now_ms()).await.ok()
    };
    let stored = within(LOOK_UP_MS, look_up).await??;
    let Label { value, born_ms, max_stale_ms } =
        serde_json::from_str(&url::decode(&stored.headers.get(LABEL_HEADER)?).ok()?).ok()?;
    let freshness = if matches!(key, Key::Count(_)) { COUNT } else { ITEM };
    Some(Snapshot { value, body: stored.blob(), born_ms, max_stale_ms, freshness })
}

pub async fn put(scope: &Scope, key: &Key, snapshot: &Snapshot) -> Option<()> {
    let Snapshot { born_ms, max_stale_ms, freshness, .. } = *snapshot;
    let label = serde_json::to_string(&Label { value: snapshot.value.clone(), born_ms, max_stale_ms }).ok()?;
    // The Cache API serves nothing past `max-age`, so that covers the stale time too, and the label tells the age.
    let life_ms = freshness.bound_ms.saturating_add(max_stale_ms).saturating_sub(snapshot.age_ms(now_ms()));
    let headers = object([
        ("cache-control", format!("max-age={}", life_ms.div_ceil(1_000)).into()),
        (LABEL_HEADER, url::encode(&label).as_ref().into()),
    ]);
    let response = js::Response::new(&snapshot.body, &object([("headers", headers)]));
    js::open_cache(CACHE_NAME).await.ok()?.put(&address(scope, key), &response).await.ok().map(drop)
}

pub async fn delete(scope: &Scope, key: &Key) -> Option<()> {
    js::open_cache(CACHE_NAME).await.ok()?.delete(&address(scope, key)).await.ok().map(drop)
}
