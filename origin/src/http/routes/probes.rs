use seawall_shared::problem::Problem;
use serde_json::json;

use super::State;
#[cfg(test)]
use crate::http::openapi::bodies;
use crate::http::reply::{self, Reply};

/// Says that the process is running
#[cfg_attr(test, utoipa::path(
    get, path = "/healthz",
    responses((status = 200, description = "It is", body = bodies::Health)),
))]
pub async fn check_health() -> Reply {
    Ok(reply::json(&json!({ "ok": true })))
}

/// Says whether the origin is of use, for which either store is enough
#[cfg_attr(test, utoipa::path(
    get, path = "/readyz",
    responses((status = 200, description = "Redis or MySQL is up", body = bodies::Health)),
))]
pub async fn check_readiness(app: State) -> Reply {
    let redis = &app.stores.redis;
    if app.stores.database.breaker.is_up() || redis.keys.lanes().any(|lane| redis.is_up(lane)) {
        return check_health().await;
    }
    Err(Problem::unavailable("neither Redis nor MySQL can be reached").into())
}
