//! Asks the origin for values, and dates them. An age runs on from when the call left, so transit is counted.

use std::rc::Rc;

use seawall_shared::freshness::{COUNT, Freshness, ITEM};
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use seawall_shared::wire::{AGE_HEADER, CountQuery, HITS_HEADER, MAX_STALE_HEADER};
use wasm_bindgen::JsValue;

use super::snapshot::{Key, Snapshot, Value};
use crate::batcher::Batcher;
use crate::origins::{Counts, Origins, READ_BUDGET_MS, refusal};
use crate::platform::{Call, Context, Fetched, now_ms};
use crate::semaphore::{Permit, Semaphore};

/// `Age` is rounded up to seconds, so it can make a fresh list look spent. Such a list is given this much life.
const LEAST_LIFE_MS: u64 = 500;

/// What the origin said.
pub struct Loaded {
    pub snapshot: Snapshot,
    /// The origin's members of `Cache-Status`.
    pub members: String,
    /// Whether it was past its bound when it left the origin.
    pub stale: bool,
    /// Counts its body as being loaded.
    pub _permit: Option<Permit>,
}

pub struct Upstream {
    origins: Rc<Origins>,
    counts: Rc<Batcher<Counts>>,
    room: Rc<Semaphore>,
}

impl Upstream {
    pub fn new(origins: Rc<Origins>, room: Rc<Semaphore>) -> Self {
        Self { counts: Batcher::new(Counts(Rc::clone(&origins))), origins, room }
    }

    /// `held` is the value that the edge has, which the origin need not send again.
    pub async fn ask(
        &self,
        context: &Context,
        key: &Key,
        hits: u32,
        held: Option<Rc<Snapshot>>,
    ) -> Result<Loaded, Problem> {
        match key {
            Key::Count(subject) => self.count(context, subject.clone(), hits).await,
            Key::Item(_) => self.item(context, &key.path(), hits, held.as_deref()).await,
            Key::Top { .. } => self.top(context, &key.path()).await,
        }
    }

    async fn count(&self, context: &Context, subject: Subject, hits: u32) -> Result<Loaded, Problem> {
        let (reply, sent_ms) = self.counts.submit_one(context, CountQuery { subject, hits }).await?;
        let snapshot = Snapshot {
            value: Value::Count(reply.count),
            body: JsValue::NULL,
            born_ms: sent_ms.saturating_sub(reply.age_ms),
            max_stale_ms: reply.max_stale_ms,
            freshness: COUNT,
        };
        Ok(Loaded { snapshot, members: reply.cache_status, stale: !COUNT.is_fresh(reply.age_ms), _permit: None })
    }

    async fn item(&self, context: &Context, path: &str, hits: u32, held: Option<&Snapshot>) -> Result<Loaded, Problem> {
        let hits = hits.to_string();
        let mut headers = vec![("authorization", &*self.origins.authorization), (HITS_HEADER, &hits)];
        if let Some(Snapshot { value: Value::Document { etag: Some(etag), .. }, .. }) = held {
            headers.push(("if-none-match", etag));
        }
        let fetched = self.get(context, path, &headers).await?;
        let age_ms = fetched.number(AGE_HEADER).ok_or_else(|| problem_of(&fetched))?;
        let (value, body) = match (fetched.status, held) {
            (200, _) => document(&fetched),
            (304, Some(held)) => (held.value.clone(), held.body.clone()),
            (404, _) => (Value::Missing(problem_of(&fetched)), JsValue::NULL),
            _ => return Err(problem_of(&fetched)),
        };
        let born_ms = fetched.sent_ms.saturating_sub(age_ms);
        let max_stale_ms = fetched.number(MAX_STALE_HEADER).unwrap_or(0);
        let snapshot = Snapshot { value, body, born_ms, max_stale_ms, freshness: ITEM };
        Ok(Loaded { snapshot, members: members(&fetched), stale: !ITEM.is_fresh(age_ms), _permit: fetched.permit })
    }

    /// A public route, whose ordinary headers say for how long it may be kept.
    async fn top(&self, context: &Context, path: &str) -> Result<Loaded, Problem> {
        let fetched = self.get(context, path, &[]).await?;
        if fetched.status != 200 {
            return Err(problem_of(&fetched));
        }
        let directives = fetched.headers.get("cache-control").unwrap_or_default();
        let max_age =
            directives.split(',').find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse().ok());
        let bound_ms = u64::saturating_mul(max_age.unwrap_or(0), 1_000);
        let (members, stated_ms) = (members(&fetched), fetched.number("age").unwrap_or(0).saturating_mul(1_000));
        let stale = members.contains("ttl=-");
        let age_ms = if stale { stated_ms } else { stated_ms.min(bound_ms.saturating_sub(LEAST_LIFE_MS)) };
        let born_ms = fetched.sent_ms.saturating_sub(age_ms);
        let (value, body) = document(&fetched);
        let freshness = Freshness { edge_refresh_ms: bound_ms, bound_ms, ..ITEM };
        let snapshot = Snapshot { value, body, born_ms, max_stale_ms: 0, freshness };
        Ok(Loaded { snapshot, members, stale, _permit: fetched.permit })
    }

    async fn get(&self, context: &Context, path: &str, headers: &[(&str, &str)]) -> Result<Fetched, Problem> {
        let call = Call { path, headers, json: None, room: Some(&self.room) };
        self.origins.read(context, &call, now_ms() + READ_BUDGET_MS).await
    }
}

fn document(fetched: &Fetched) -> (Value, JsValue) {
    // A proxy that compresses the reply weakens its tag.
    let etag = fetched.headers.get("etag").map(|etag| etag.trim_start_matches("W/").to_owned());
    (Value::Document { etag, bytes: fetched.body.byte_length() as usize }, fetched.blob())
}

fn members(fetched: &Fetched) -> String {
    fetched.headers.get("cache-status").unwrap_or_default()
}

/// The origin's objection to the client's request, or else a 503.
fn problem_of(fetched: &Fetched) -> Problem {
    let objection = fetched.json::<Problem>().filter(|problem| matches!(problem.status, 400 | 402..500));
    objection.unwrap_or_else(|| refusal(fetched))
}
