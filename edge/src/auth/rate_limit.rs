//! Cloudflare's rate-limit bindings. Their rates are set in `wrangler.toml`.

use js_sys::{Array, Promise};
use seawall_shared::problem::Problem;
use wasm_bindgen::{JsCast, JsValue};

use crate::isolate::Scope;
use crate::platform::{js, object, property, within};
use crate::settings;

/// Leaves a batch of likes the time for one origin's probe and call.
const LIMITER_MS: u64 = 1_000;

pub struct RateLimit {
    binding: &'static str,
    refusal: &'static str,
}

pub const LIKE_LIMIT: RateLimit = RateLimit { binding: "LIKE_LIMIT", refusal: "too many likes from this user" };
pub const VISITOR_LIMIT: RateLimit =
    RateLimit { binding: "VISITOR_LIMIT", refusal: "too many new visitors from this address" };

/// The limiter's answer, which may still be on its way. `None` where there is no binding, and so no limit.
pub struct Verdict(Option<Promise>);

impl RateLimit {
    pub async fn spend(&self, scope: &Scope, key: &str) -> Result<(), Problem> {
        self.hear(&[self.ask(scope, key)?]).await.pop().unwrap_or(Ok(()))
    }

    pub fn ask(&self, scope: &Scope, key: &str) -> Result<Verdict, Problem> {
        let limiter: js::RateLimiter = property(&scope.environment, self.binding).unchecked_into();
        let verdict = (!limiter.is_undefined()).then(|| limiter.limit(&object([("key", key.into())]))).transpose();
        verdict.map(Verdict).map_err(|_| settings::wrong(self.binding, "it must be a [[ratelimits]] binding"))
    }

    /// Waits for many requests' verdicts under one timer. A limiter that fails lets them through: likes must stay up.
    pub async fn hear(&self, verdicts: &[Verdict]) -> Vec<Result<(), Problem>> {
        let pending: Array = verdicts.iter().map(|verdict| JsValue::from(verdict.0.clone())).collect();
        let Some(Ok(heard)) = within(LIMITER_MS, Promise::all(&pending).into_future()).await else {
            worker::console_warn!("{} did not answer, so some requests were not limited", self.binding);
            return vec![Ok(()); verdicts.len()];
        };
        let is_refusal = |verdict: &JsValue| verdict.is_object() && property(verdict, "success").is_falsy();
        let judge = |verdict| if is_refusal(&verdict) { Err(Problem::new(429, self.refusal)) } else { Ok(()) };
        heard.unchecked_into::<Array>().iter().map(judge).collect()
    }
}
