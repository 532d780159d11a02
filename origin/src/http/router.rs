//! Every route, and what is done to every request and reply.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use hyper::body::Incoming;
use seawall_shared::problem::Problem;
use seawall_shared::{cors, freshness, ignored, url, wire};
use tower_service::Service;

use super::connections::Connection;
use super::reply::{Refusal, name_ignored};
use super::request::Peer;
use super::routes::{admin, changes, dashboard, edge, moderation, pages, probes, public, service};
use crate::app::App;
use crate::remote::REGION_PATH;

pub fn public_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/likes/{ns}/{id}", put(public::set_like).delete(public::set_like))
        .route("/v1/likes/{ns}", put(public::set_like_by_query).delete(public::set_like_by_query))
        .route("/v1/counts/{ns}/{id}", get(public::get_count))
        .route("/v1/counts/{ns}", get(public::get_counts))
        .route("/v1/me/liked/{ns}", get(public::get_liked))
        .route("/v1/me/likes/{ns}", get(public::list_likes))
        .route("/v1/me/adopt", post(public::adopt))
        .route("/v1/top/{ns}", get(public::list_top))
        .route("/v1/visitors", post(public::create_visitor))
        .route("/v1/items/{ns}/{id}", get(public::get_item))
        .route("/v1/button.js", get(pages::get_button))
        // For the site's own back end.
        .route("/v1/batch/likes", post(service::set_likes))
        .route("/v1/batch/read", post(service::read_page))
        .route("/v1/batch/likers", post(service::read_likers))
        .route(changes::FEED_PATH, get(changes::list_changes))
        // For other regions.
        .route(REGION_PATH, post(changes::answer_region))
        // For the edge.
        .route(wire::LIKES_PATH, post(edge::set_likes))
        .route(wire::COUNTS_PATH, post(edge::get_counts))
        .route(wire::LIKED_PATH, post(edge::get_liked))
        .route(&format!("{}/{{ns}}/{{id}}", wire::ITEMS_PATH), get(edge::get_item))
}

pub fn admin_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/admin/items/{ns}/{id}", put(admin::put_item).delete(admin::delete_item))
        .route("/admin/invalidate/{ns}/{id}", post(admin::invalidate_item))
        .route("/admin/invalidate/{ns}", post(admin::invalidate_items))
        .route("/admin/flush/{ns}", post(admin::flush_namespace))
        .route("/admin/hot", get(admin::list_hot))
        .route("/admin/hot/{ns}/{id}", put(admin::pin_key).delete(admin::unpin_key))
        .route("/admin/likers/{ns}/{id}", get(admin::list_likers))
        .route("/admin/subjects/{ns}/{id}", delete(moderation::remove_subject))
        .route("/admin/subjects/{ns}/{id}/merge", post(moderation::merge_subject))
        .route("/admin/users/{user}", get(moderation::get_user).delete(moderation::remove_user))
        .route("/admin/bans/{user}", put(moderation::ban_user).delete(moderation::lift_ban))
        .route("/admin/rollback", post(moderation::roll_back))
        .route("/admin/jobs/{job}", get(moderation::get_job))
        .route("/admin/reconcile", post(admin::reconcile))
        .route("/admin/status", get(admin::get_status))
        .route("/metrics", get(admin::get_metrics))
}

fn dashboard_routes() -> Router<Arc<App>> {
    pages::dashboard()
        .route("/dashboard/api/overview", get(dashboard::get_overview))
        .route("/dashboard/api/top/{ns}", get(dashboard::list_top))
        .route("/dashboard/api/subjects/{ns}", get(dashboard::get_subject))
        .route("/dashboard/api/jobs", get(dashboard::list_jobs))
}

/// The parameters of the admin route at a path.
fn admin_parameters(path: &str) -> &'static [&'static str] {
    let mut segments = path.strip_prefix("/admin/").unwrap_or_default().split('/');
    match (segments.next().unwrap_or_default(), segments.next()) {
        ("hot", None) => &["sample"],
        ("hot", _) => &["rate", "until"],
        ("likers", _) => &["limit", "cursor"],
        ("subjects" | "rollback", _) => &["dry_run"],
        ("bans", _) => &["visitor", "dry_run"],
        ("users", _) => &["visitor", "limit", "cursor", "erase", "dry_run"],
        _ if path.starts_with("/dashboard/") => &["id", "window", "by"],
        _ => &[],
    }
}

pub fn probe_routes() -> Router<Arc<App>> {
    Router::new().route("/healthz", get(probes::check_health)).route("/readyz", get(probes::check_readiness))
}

/// One port's routes. The common steps are a plain function, since a stack of layers costs an allocation each.
pub struct Port {
    app: Arc<App>,
    router: Router,
    is_public: bool,
}

impl Port {
    pub fn public(app: Arc<App>) -> Self {
        let demo = if app.config.server.demo { pages::demo() } else { Router::new() };
        Self::new(app, public_routes().merge(demo), true)
    }

    pub fn admin(app: Arc<App>) -> Self {
        Self::new(app, admin_routes().merge(dashboard_routes()), false)
    }

    fn new(app: Arc<App>, routes: Router<Arc<App>>, is_public: bool) -> Self {
        let router = routes
            .merge(probe_routes())
            .fallback(async || Refusal(Problem::not_found("there is no such route")))
            .method_not_allowed_fallback(async || Refusal(Problem::new(405, "this route does not take that method")));
        Self { router: router.with_state(app.clone()), app, is_public }
    }

    pub async fn answer(&self, request: hyper::Request<Incoming>, peer: IpAddr, connection: &Connection) -> Response {
        let (started_at, cors) = (Instant::now(), &self.app.auth.cors);
        let allowed = cors.allow(super::request::header(request.headers(), &header::ORIGIN)).filter(|_| self.is_public);
        let known = if self.is_public { ignored::public_parameters } else { admin_parameters };
        let ignored = request.uri().query().and_then(|query| ignored::in_query(query, known(request.uri().path())));
        let waits_for_changes = [changes::FEED_PATH, REGION_PATH].contains(&request.uri().path());
        let reply = self.route(request.map(Body::new), peer, connection).await;
        let mut reply = connection.admit_reply(reply).unwrap_or_else(|problem| Refusal(problem).into_response());

        let (status, headers) = (reply.status(), reply.headers_mut());
        headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static(freshness::NEVER_CACHED));
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        name_ignored(headers, ignored);
        if let Some(allowed) = allowed.and_then(|allowed| HeaderValue::from_str(allowed).ok()) {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, allowed);
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(cors::EXPOSED_HEADERS));
        }
        if self.is_public {
            if cors.varies() {
                headers.insert(header::VARY, HeaderValue::from_static("Origin"));
            }
            self.app.core.metrics.count_reply(status.as_u16());
            if !waits_for_changes {
                self.app.core.metrics.reply_seconds.observe(started_at.elapsed().as_secs_f64());
            }
        }
        reply
    }

    async fn route(&self, mut request: Request, peer: IpAddr, connection: &Connection) -> Response {
        if let Err(problem) = url::check_length(request.uri().path_and_query().map_or("", |target| target.as_str())) {
            return Refusal(problem).into_response();
        }
        // The routes that take nearly all requests skip the router, whose boxing costs more than a cache hit does.
        let app = || State(self.app.clone());
        match (request.method(), subject_route(request.uri().path()).filter(|_| self.is_public)) {
            (&Method::GET, Some("items")) => return public::get_item(app(), request).await.into_response(),
            (&Method::GET, Some("counts")) => return public::get_count(app(), request).await.into_response(),
            (&Method::PUT, Some("likes")) => return Box::pin(public::set_like(app(), request)).await.into_response(),
            (&Method::OPTIONS, _) if self.is_public => {
                return (StatusCode::NO_CONTENT, cors::PREFLIGHT_HEADERS).into_response();
            }
            (&Method::POST, _) => _ = request.extensions_mut().insert(Peer(peer)),
            _ => {}
        }
        let Ok(reply) = self.router.clone().call(request.map(|body| connection.watch_body(body))).await;
        reply
    }
}

/// The `kind` of a path that is `/v1/{kind}/{ns}/{id}`.
fn subject_route(path: &str) -> Option<&str> {
    let (kind, subject) = path.strip_prefix("/v1/")?.split_once('/')?;
    let (ns, id) = subject.split_once('/')?;
    (!ns.is_empty() && !id.is_empty() && !id.contains('/')).then_some(kind)
}
