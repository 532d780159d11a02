//! Makes `docs/openapi.json` from the handlers' annotations. Only tests compile it, so the binary holds none of it.

pub mod bodies;
pub mod parameters;

use std::collections::BTreeSet;

use seawall_shared::problem;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder, Server};
use utoipa::{OpenApi, ToSchema};

use super::router::{admin_routes, probe_routes, public_routes};
use super::routes::{admin, changes, moderation, pages, probes, public, service};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json");

#[derive(OpenApi)]
#[openapi(
    info(title = "Seawall", description = "Likes and hot reads. Ids are opaque, and compared byte by byte."),
    servers((url = "http://127.0.0.1:8080", description = "An origin's public port")),
    tags(
        (name = "public", description = "The same on the edge and on an origin's public port"),
        (name = "service", description = "On an origin's public port, for the site's own back end"),
        (name = "changes", description = "On an origin's public port, for the site's own back end"),
        (name = "admin", description = "On an origin's admin port"),
        (name = "moderation", description = "On an origin's admin port"),
        (name = "probes", description = "On both of an origin's ports"),
    ),
    paths(
        public::set_like, public::set_like_by_query, public::get_count, public::get_counts, public::get_liked,
        public::list_likes, public::adopt, public::list_top, public::create_visitor, public::get_item, pages::get_button,
        service::set_likes, service::read_page, service::read_likers, changes::list_changes,
        admin::put_item, admin::delete_item, admin::invalidate_item, admin::invalidate_items, admin::flush_namespace,
        admin::list_hot, admin::pin_key, admin::unpin_key, admin::list_likers, admin::reconcile,
        admin::get_status, admin::get_metrics,
        moderation::merge_subject, moderation::remove_subject, moderation::roll_back, moderation::ban_user,
        moderation::lift_ban, moderation::get_user, moderation::remove_user, moderation::get_job,
        probes::check_health, probes::check_readiness,
    ),
    components(schemas(bodies::Problem, bodies::JobId, bodies::DryRun)),
)]
struct Annotations;

fn document() -> utoipa::openapi::OpenApi {
    let mut document = Annotations::openapi();
    for (name, description) in [
        ("user", "A JWT that names a user or a visitor"),
        ("service", "One of auth.service_tokens"),
        ("admin", "One of auth.admin_tokens"),
    ] {
        let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(description));
        document.components.get_or_insert_default().add_security_scheme(name, SecurityScheme::Http(bearer.build()));
    }

    let refusal = ResponseBuilder::new()
        .description("A refusal that names its cause. 429 and 503 carry Retry-After, and are safe to repeat.")
        .content(problem::CONTENT_TYPE, Content::new(Some(Ref::from_schema_name(bodies::Problem::name()))))
        .build();
    document.components.get_or_insert_default().responses.insert("Refusal".into(), refusal.into());
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), Ref::from_response_name("Refusal").into());
            if operation.tags.iter().flatten().any(|tag| tag == "admin" || tag == "moderation") {
                operation.servers = Some(vec![Server::new("http://127.0.0.1:8081")]);
            }
        }
    }

    // One handler serves both methods, and an operation's id must be unique.
    for (path, suffix) in [("/v1/likes/{ns}/{id}", ""), ("/v1/likes/{ns}", "_by_query")] {
        let likes = document.paths.paths.get_mut(path).unwrap();
        likes.put.as_mut().unwrap().operation_id = Some(format!("like{suffix}"));
        likes.delete.as_mut().unwrap().operation_id = Some(format!("unlike{suffix}"));
    }
    document
}

#[test]
fn the_snapshot_is_current() {
    let text = document().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("SEAWALL_UPDATE_SNAPSHOT").is_some() {
        std::fs::write(SNAPSHOT, &text).unwrap();
    }
    let is_current = std::fs::read_to_string(SNAPSHOT).unwrap() == text;
    assert!(is_current, "docs/openapi.json is out of date: run this test with SEAWALL_UPDATE_SNAPSHOT=1");
}

/// `tests/origin/openapi.test.ts` compares each path's methods, on a running origin.
#[test]
fn the_document_and_the_router_have_the_same_paths() {
    // A router shows its paths only in its debug form.
    let routers = format!("{:?}", [public_routes(), admin_routes(), probe_routes()]);
    let is_api = |path: &&str| !["/edge/", "/region/", "/{*"].iter().any(|private| path.starts_with(private));
    let routed: BTreeSet<_> = routers.split('"').filter(|text| text.starts_with('/') && *text != "/").collect();
    let documented = document().paths.paths;
    assert_eq!(Vec::from_iter(routed.into_iter().filter(is_api)), Vec::from_iter(documented.keys()));
}
