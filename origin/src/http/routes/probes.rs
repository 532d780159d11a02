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
    responses((status = 200, description = "Redis or the database is up", body = bodies::Health)),
))]
pub async fn check_readiness(app: State) -> Reply {
    let (ledger, live) = (app.core.ledger.breaker(), &app.core.live);
    if ledger.is_readable() || (live.is_shared() && live.lanes().all().any(|lane| live.is_up(lane))) {
        return check_health().await;
    }
    let cause = match live.is_shared() {
        true => format!("neither Redis nor {} can be reached", ledger.store),
        false => format!("{} cannot be reached", ledger.store),
    };
    Err(Problem::unavailable(cause).into())
}
