//! HTTP calls with a time limit.

use js_sys::{Array, ArrayBuffer, Uint8Array};
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;

use super::js::{self, object};
use super::time::now_ms;

#[derive(Default)]
pub struct Call<'a> {
    /// What follows the base URL.
    pub path: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    /// With a body the call is a POST, and without one a GET.
    pub json: Option<&'a str>,
}

/// A reply, read to its end. The body stays in JavaScript's memory, from which it can be served again.
pub struct Fetched {
    pub status: u16,
    pub headers: js::Headers,
    pub body: ArrayBuffer,
    pub sent_ms: u64,
}

impl Call<'_> {
    /// `None` if no whole reply came in time. The call may still have arrived.
    pub async fn send(&self, base_url: &str, timeout_ms: u64) -> Option<Fetched> {
        let content_type = self.json.map(|_| ("content-type", "application/json"));
        let headers = self.headers.iter().copied().chain(content_type);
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
        Fetched::read(&response, sent_ms).await.ok()
    }
}

impl Fetched {
    pub async fn read(response: &js::Response, sent_ms: u64) -> Result<Self, JsValue> {
        let body = response.array_buffer().await?;
        Ok(Self { status: response.status(), headers: response.headers(), body, sent_ms })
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
