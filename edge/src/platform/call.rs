//! HTTP calls with a time limit.

use js_sys::{Array, ArrayBuffer, Uint8Array};
use seawall_shared::limits::ITEM_BYTES;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;

use super::js::{self, object};
use super::time::{now_ms, sleep};
use crate::semaphore::{Permit, Semaphore};

/// Common firewall rules refuse a request that has none.
const USER_AGENT: &str = concat!("seawall-edge/", env!("CARGO_PKG_VERSION"));
/// How often a body that waits for room tries again. Nobody wakes it, since a request may end without a word.
const RETRY_MS: u64 = 10;

#[derive(Default)]
pub struct Call<'a> {
    /// What follows the base URL.
    pub path: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    /// With a body the call is a POST, and without one a GET.
    pub json: Option<&'a str>,
    /// For a call that may bring an item: the bytes that such bodies may take together.
    pub room: Option<&'a Semaphore>,
}

/// A reply, read to its end. The body stays in JavaScript's memory, from which it can be served again.
pub struct Fetched {
    pub status: u16,
    pub headers: js::Headers,
    pub body: ArrayBuffer,
    pub sent_ms: u64,
    /// The body's share of [`Call::room`].
    pub permit: Option<Permit>,
}

impl Call<'_> {
    /// `None` if no whole reply came in time. The call may still have arrived.
    pub async fn send(&self, base_url: &str, timeout_ms: u64) -> Option<Fetched> {
        let content_type = self.json.map(|_| ("content-type", "application/json"));
        let headers = self.headers.iter().copied().chain(content_type).chain([("user-agent", USER_AGENT)]);
        let options = object([
            ("method", if self.json.is_some() { "POST" } else { "GET" }.into()),
            ("headers", object(headers.map(|(name, value)| (name, value.into())))),
            ("body", self.json.into()),
            ("signal", js::abort_after(timeout_ms as f64)),
            // Cloudflare's own cache would hand back a copy whose stated age had stopped.
            ("cache", "no-store".into()),
            // Headers hold tokens, which must not follow a redirect to another host.
            ("redirect", if self.headers.is_empty() { "follow" } else { "manual" }.into()),
        ]);
        let sent_ms = now_ms();
        let response = js::send(&format!("{base_url}{}", self.path), &options).await.ok()?;
        Fetched::read(&response, self.room, sent_ms, sent_ms + timeout_ms).await
    }
}

impl Fetched {
    /// Until `room` has space for it, the body stays unread, and so outside the isolate's memory.
    pub async fn read(response: &js::Response, room: Option<&Semaphore>, sent_ms: u64, until_ms: u64) -> Option<Self> {
        let (status, headers, mut permit) = (response.status(), response.headers(), None);
        if let Some(room) = room.filter(|_| status == 200) {
            let length = headers.get("content-length").filter(|_| headers.get("content-encoding").is_none());
            let most_bytes = length.and_then(|length| length.parse().ok()).unwrap_or(ITEM_BYTES).min(ITEM_BYTES);
            while permit.is_none() {
                match room.try_acquire(most_bytes, now_ms()) {
                    Ok(granted) => permit = Some(granted),
                    Err(_) if now_ms() < until_ms => sleep(RETRY_MS).await,
                    Err(_) => return None,
                }
            }
        }
        let body = response.array_buffer().await.ok()?;
        if let Some(permit) = &mut permit {
            permit.shrink_to(body.byte_length() as usize);
        }
        Some(Self { status, headers, body, sent_ms, permit })
    }

    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&Uint8Array::new(&self.body).to_vec()).ok()
    }

    /// The body in a form that any number of replies can share. Each would make its own copy of a buffer.
    pub fn blob(&self) -> JsValue {
        js::Blob::new(&Array::of1(&self.body)).into()
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.headers.get(header)?.parse().ok()
    }
}
