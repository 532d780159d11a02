//! A reply to a client.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;

use seawall_shared::cors::{Cors, EXPOSED_HEADERS};
use seawall_shared::freshness::NEVER_CACHED;
use seawall_shared::problem::{self, Problem};
use serde::Serialize;
use wasm_bindgen::JsValue;

use crate::platform::{js, object};

const REMEMBERED_HEADS: usize = 256;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    status: u16,
    headers: Vec<(&'static str, Cow<'static, str>)>,
}

thread_local! {
    /// Busy routes repeat a few heads, and each string that crosses into JavaScript costs more than a look-up here.
    static OPTIONS_BY_HEAD: RefCell<BTreeMap<Head, JsValue>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Reply {
    head: Head,
    body: JsValue,
}

impl Reply {
    /// A reply with no body, which no cache may keep.
    pub fn new(status: u16) -> Self {
        let mut headers = Vec::with_capacity(10);
        headers.extend([("cache-control", NEVER_CACHED.into()), ("x-content-type-options", "nosniff".into())]);
        Self { head: Head { status, headers }, body: JsValue::NULL }
    }

    pub fn json(value: &impl Serialize) -> Self {
        match serde_json::to_string(value) {
            Ok(text) => Self::new(200).body("application/json", text.into()),
            Err(error) => Self::problem(&Problem::new(500, error.to_string())),
        }
    }

    pub fn problem(problem: &Problem) -> Self {
        let reply = Self::new(problem.status).body(problem::CONTENT_TYPE, problem.to_json().into());
        match problem.retry_after_seconds() {
            Some(seconds) => reply.header("retry-after", seconds.to_string()),
            None if problem.status == 401 => reply.header("www-authenticate", "Bearer"),
            None => reply,
        }
    }

    /// `body` is a string, a buffer or a blob.
    pub fn body(self, content_type: impl Into<Cow<'static, str>>, body: JsValue) -> Self {
        Self { body, ..self.header("content-type", content_type) }
    }

    /// Sets a header, in place of any with that name.
    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.head.headers.retain(|(other, _)| *other != name);
        self.head.headers.push((name, value.into()));
        self
    }

    /// Adds to a header that is a list.
    pub fn also(mut self, name: &'static str, value: String) -> Self {
        self.head.headers.push((name, value.into()));
        self
    }

    /// Adds the CORS headers for a page at `allowed`, which is what [`Cors::allow`] said.
    pub fn shared_with(self, cors: &Cors, allowed: Option<&str>) -> Self {
        let reply = if cors.varies() { self.header("vary", "Origin") } else { self };
        match allowed {
            Some(page) => reply
                .header("access-control-allow-origin", page.to_owned())
                .header("access-control-expose-headers", EXPOSED_HEADERS),
            None => reply,
        }
    }

    pub fn into_response(self) -> JsValue {
        OPTIONS_BY_HEAD.with_borrow_mut(|known| {
            if known.len() == REMEMBERED_HEADS {
                known.clear();
            }
            let options = known.entry(self.head).or_insert_with_key(Head::to_options);
            js::Response::new(&self.body, options).into()
        })
    }
}

impl Head {
    fn to_options(&self) -> JsValue {
        let headers = js::Headers::new();
        for (name, value) in &self.headers {
            if headers.append(name, value).is_err() {
                worker::console_error!("the header {name} was left out of a reply, as its value is not valid");
            }
        }
        object([("status", self.status.into()), ("headers", headers.into())])
    }
}
