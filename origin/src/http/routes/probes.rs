use seawall_shared::problem::Problem;
use serde_json::json;

use super::State;
use crate::http::reply::{self, Reply};

pub async fn check_health() -> Reply {
    Ok(reply::json(&json!({ "ok": true })))
}

/// Either store is enough to be of use.
pub async fn check_readiness(app: State) -> Reply {
    let redis = &app.stores.redis;
    if app.stores.database.breaker.is_up() || redis.keys.lanes().any(|lane| redis.is_up(lane)) {
        return check_health().await;
    }
    Err(Problem::unavailable("neither Redis nor MySQL can be reached").into())
}
