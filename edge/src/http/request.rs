//! A client's request. Each part is copied out of JavaScript only when it is asked for.

use js_sys::Uint8Array;
use seawall_shared::problem::Problem;
use wasm_bindgen::JsCast;

use crate::geography::Place;
use crate::platform::{js, property, within};

const BODY_MS: u64 = 10_000;

pub struct Request {
    pub method: String,
    url: String,
    headers: js::Headers,
    raw: js::Request,
}

impl Request {
    pub fn new(request: js::Request) -> Self {
        Self { method: request.method(), url: request.url(), headers: request.headers(), raw: request }
    }

    /// The name that the Worker was called by, without a port.
    pub fn host(&self) -> &str {
        let authority = self.url.split('/').nth(2).unwrap_or_default();
        authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host)
    }

    /// The path and the query, still encoded.
    pub fn target(&self) -> &str {
        let rest = self.url.split_once("://").map_or("", |(_, rest)| rest);
        rest.find('/').map_or("/", |start| &rest[start..])
    }

    pub fn path_and_query(&self) -> (&str, &str) {
        let target = self.target();
        target.split_once('?').unwrap_or((target, ""))
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name)
    }

    /// Where Cloudflare takes the client to be, by its address.
    pub fn place(&self) -> Option<Place> {
        let known = Some(self.raw.cf()).filter(|known| known.is_object())?;
        let degrees = |name| property(&known, name).as_string()?.parse().ok();
        Place::new(degrees("latitude")?, degrees("longitude")?)
    }

    /// The body. No more of it is read than it may have.
    pub async fn text(&self, most_bytes: usize) -> Result<String, Problem> {
        let Some(reader) = self.raw.body().map(|body| body.reader()) else { return Ok(String::new()) };
        let read = async {
            let (mut bytes, cut_short) = (Vec::new(), |_| Problem::bad_request("the body was cut short"));
            while let Ok(chunk) = property(&reader.read().await.map_err(cut_short)?, "value").dyn_into::<Uint8Array>() {
                if bytes.len() + chunk.length() as usize > most_bytes {
                    return Err(Problem::new(413, format!("the body is larger than {most_bytes} bytes")));
                }
                bytes.extend(chunk.to_vec());
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        within(BODY_MS, read).await.unwrap_or(Err(Problem::new(408, "the body took more than 10 s to arrive")))
    }
}
