//! Cloudflare's rate-limit bindings. Their rates are set in `wrangler.toml`.

use seawall_shared::problem::Problem;
use wasm_bindgen::JsCast;

use crate::isolate::Scope;
use crate::platform::{js, object, property, within};
use crate::settings;

const LIMITER_MS: u64 = 2_000;

pub struct RateLimit {
    binding: &'static str,
    refusal: &'static str,
}

pub const LIKE_LIMIT: RateLimit = RateLimit { binding: "LIKE_LIMIT", refusal: "too many likes from this user" };
pub const VISITOR_LIMIT: RateLimit =
    RateLimit { binding: "VISITOR_LIMIT", refusal: "too many new visitors from this address" };

impl RateLimit {
    /// Without the binding there is no limit. A limiter that fails lets the request through: likes must stay up.
    pub async fn spend(&self, scope: &Scope, key: &str) -> Result<(), Problem> {
        let limiter: js::RateLimiter = property(&scope.environment, self.binding).unchecked_into();
        if limiter.is_undefined() {
            return Ok(());
        }
        let verdict = limiter.limit(&object([("key", key.into())]));
        let verdict = verdict.map_err(|_| settings::wrong(self.binding, "it must be a [[ratelimits]] binding"))?;
        match within(LIMITER_MS, verdict.into_future()).await {
            Some(Ok(verdict)) if property(&verdict, "success").is_falsy() => Err(Problem::new(429, self.refusal)),
            Some(Ok(_)) => Ok(()),
            Some(Err(_)) | None => {
                worker::console_warn!("{} did not answer, so a request was not limited", self.binding);
                Ok(())
            }
        }
    }
}
