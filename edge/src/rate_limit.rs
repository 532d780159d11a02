//! Cloudflare's rate-limit bindings. Their rates are set in `wrangler.toml`.

use js_sys::{Array, Promise};
use seawall_shared::problem::Problem;
use wasm_bindgen::{JsCast, JsValue};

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
pub struct Decision(Option<Promise>);

impl RateLimit {
    pub async fn spend(&self, environment: &JsValue, key: &str) -> Result<(), Problem> {
        self.wait_for(&[self.ask(environment, key)?]).await.pop().unwrap_or(Ok(()))
    }

    pub fn ask(&self, environment: &JsValue, key: &str) -> Result<Decision, Problem> {
        let limiter: js::RateLimiter = property(environment, self.binding).unchecked_into();
        let decision = (!limiter.is_undefined()).then(|| limiter.limit(&object([("key", key.into())]))).transpose();
        decision.map(Decision).map_err(|_| settings::wrong(self.binding, "it must be a [[ratelimits]] binding"))
    }

    /// Waits for many requests' decisions under one timer. A limiter that fails lets them through: likes must stay up.
    pub async fn wait_for(&self, decisions: &[Decision]) -> Vec<Result<(), Problem>> {
        let pending: Array = decisions.iter().map(|decision| JsValue::from(decision.0.clone())).collect();
        let Some(Ok(heard)) = within(LIMITER_MS, Promise::all(&pending).into_future()).await else {
            worker::console_warn!("{} did not answer, so some requests were not limited", self.binding);
            return vec![Ok(()); decisions.len()];
        };
        let is_refusal = |decision: &JsValue| decision.is_object() && property(decision, "success").is_falsy();
        let judge = |decision| if is_refusal(&decision) { Err(Problem::new(429, self.refusal)) } else { Ok(()) };
        heard.unchecked_into::<Array>().iter().map(judge).collect()
    }
}
