//! What browsers load: the like button, the demo feed and the dashboard. All of it is built into the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use seawall_shared::freshness::BUTTON_CACHED;
use seawall_shared::{BUTTON_JS, SCRIPT_TYPE};

use crate::app::App;
use crate::http::reply;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SVG: &str = "image/svg+xml";

/// Ids and items come from users, and the dashboard holds an admin token. So nothing inline or foreign may load,
/// and no script may turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! asset {
    ($content_type:expr, $path:literal) => {
        file($content_type, include_str!(concat!("../../../assets/", $path)))
    };
}

/// Routes for files of one type in a folder of assets, at the same paths.
macro_rules! assets {
    ($content_type:expr, $folder:literal: $($name:literal),+) => {
        Router::new()$(.route(
            concat!("/", $folder, "/", $name),
            file($content_type, include_str!(concat!("../../../assets/", $folder, "/", $name))),
        ))+
    };
}

/// Serves the script that defines `<seawall-like>`
#[cfg_attr(test, utoipa::path(
    get, path = "/v1/button.js", tag = "public",
    responses((status = 200, description = "The script", body = String, content_type = "text/javascript")),
))]
pub async fn get_button() -> impl IntoResponse {
    ([(CACHE_CONTROL, BUTTON_CACHED)], reply::with_type(SCRIPT_TYPE, BUTTON_JS))
}

pub fn demo() -> Router<Arc<App>> {
    Router::new()
        .route("/demo", asset!(HTML, "demo/index.html"))
        .route("/demo/", asset!(HTML, "demo/index.html"))
        .merge(assets!(CSS, "demo": "feed.css"))
        .merge(assets!(SCRIPT_TYPE, "demo": "feed.js", "trending.js"))
        .nest("/demo", theme())
}

pub fn dashboard() -> Router<Arc<App>> {
    Router::new()
        .route("/", asset!(HTML, "dashboard/index.html"))
        .merge(assets!(CSS, "dashboard": "dashboard.css", "cards.css"))
        .merge(assets!(SCRIPT_TYPE, "dashboard": "api.js", "chart.js", "confirm.js", "followers.js", "jobs.js", "main.js", "panels.js"))
        .merge(assets!(SCRIPT_TYPE, "dashboard": "servers.js", "subjects.js", "users.js", "verdict.js", "view.js"))
        .nest("/dashboard", theme())
}

fn theme() -> Router<Arc<App>> {
    Router::new().route("/theme.css", asset!(CSS, "theme.css")).route("/icon.svg", asset!(SVG, "icon.svg"))
}

fn file(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<App>> {
    get(async move || ([(CONTENT_SECURITY_POLICY, POLICY)], reply::with_type(content_type, text)))
}
