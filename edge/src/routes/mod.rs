//! The public routes. Nothing else of the origin can be reached through the edge.

mod likes;
mod reads;
mod relay;
mod visitors;

use seawall_shared::cors::PREFLIGHT_HEADERS;
use seawall_shared::freshness::BUTTON_CACHED;
use seawall_shared::problem::Problem;
use seawall_shared::{BUTTON_JS, SCRIPT_TYPE, url};

use crate::http::{Reply, Request};
use crate::isolate::Scope;

/// Namespaces and ids are as the URL has them: encoded, and not yet checked.
enum Route<'a> {
    Like { ns: &'a str, id: &'a str },
    Count { ns: &'a str, id: &'a str },
    Counts { ns: &'a str },
    OwnLiked { ns: &'a str },
    OwnLikes { ns: &'a str },
    Top { ns: &'a str },
    Item { ns: &'a str, id: &'a str },
    Visitors,
    Button,
    Home,
    Demo,
}

impl<'a> Route<'a> {
    fn find(path: &'a str, demo: bool) -> Option<Self> {
        let segments: Vec<_> = path.splitn(6, '/').skip(1).collect();
        Some(match segments[..] {
            ["v1", .., ""] => return None,
            ["v1", "likes", ns, id] => Self::Like { ns, id },
            ["v1", "counts", ns, id] => Self::Count { ns, id },
            ["v1", "counts", ns] => Self::Counts { ns },
            ["v1", "me", "liked", ns] => Self::OwnLiked { ns },
            ["v1", "me", "likes", ns] => Self::OwnLikes { ns },
            ["v1", "top", ns] => Self::Top { ns },
            ["v1", "items", ns, id] => Self::Item { ns, id },
            ["v1", "visitors"] => Self::Visitors,
            ["v1", "button.js"] => Self::Button,
            [""] if demo => Self::Home,
            _ if demo && relay::is_demo_path(path) => Self::Demo,
            _ => return None,
        })
    }

    fn methods(&self) -> &'static [&'static str] {
        match self {
            Self::Like { .. } => &["PUT", "DELETE"],
            Self::Visitors => &["POST"],
            _ => &["GET", "HEAD"],
        }
    }
}

pub async fn answer(scope: &Scope, request: &Request) -> Reply {
    let cors = &scope.isolate.settings.cors;
    let page = if cors.varies() { request.header("origin") } else { None };
    let reply = dispatch(scope, request).await.unwrap_or_else(|problem| Reply::problem(&problem));
    reply.shared_with(cors, cors.allow(page.as_deref()))
}

async fn dispatch(scope: &Scope, request: &Request) -> Result<Reply, Problem> {
    url::check_length(request.target())?;
    let (path, query) = request.path_and_query();
    if request.method == "OPTIONS" {
        return Ok(PREFLIGHT_HEADERS.iter().fold(Reply::new(204), |reply, (name, value)| reply.header(name, *value)));
    }
    let route = Route::find(path, scope.isolate.settings.demo);
    let route = route.ok_or_else(|| Problem::not_found("there is no such route"))?;
    if !route.methods().contains(&request.method.as_str()) {
        let refusal = Reply::problem(&Problem::new(405, "this route does not take that method"));
        return Ok(refusal.header("allow", route.methods().join(",")));
    }
    match route {
        Route::Like { ns, id } => likes::set_like(scope, request, ns, id).await,
        Route::Count { ns, id } => reads::read_count(scope, ns, id).await,
        Route::Counts { ns } => reads::read_counts(scope, ns, query).await,
        Route::OwnLiked { ns } => likes::read_liked(scope, request, ns, query).await,
        Route::OwnLikes { ns } => relay::list_own_likes(scope, request, ns).await,
        Route::Top { ns } => reads::list_top(scope, ns, query).await,
        Route::Item { ns, id } => reads::read_item(scope, request, ns, id).await,
        Route::Visitors => visitors::mint_visitor(scope, request).await,
        Route::Button => Ok(Reply::new(200).body(SCRIPT_TYPE, BUTTON_JS.into()).header("cache-control", BUTTON_CACHED)),
        Route::Home => Ok(Reply::new(302).header("location", "/demo")),
        Route::Demo => relay::show_demo(scope, request).await,
    }
}
