//! The public routes. Nothing else of the origin can be reached through the edge.

mod likes;
mod reads;
mod relay;
mod visitors;

use seawall_shared::cors::PREFLIGHT_HEADERS;
use seawall_shared::freshness::BUTTON_CACHED;
use seawall_shared::problem::Problem;
use seawall_shared::{BUTTON_JS, SCRIPT_TYPE, ignored, url};

use crate::http::Reply;
use crate::isolate::Invocation;

/// Namespaces and ids are as the URL has them: encoded, and not yet checked.
enum Route<'a> {
    /// Without an id in the path, the query has it.
    Like {
        ns: &'a str,
        id: Option<&'a str>,
    },
    Count {
        ns: &'a str,
        id: &'a str,
    },
    Counts {
        ns: &'a str,
    },
    OwnLiked {
        ns: &'a str,
    },
    OwnLikes {
        ns: &'a str,
    },
    Top {
        ns: &'a str,
    },
    Item {
        ns: &'a str,
        id: &'a str,
    },
    Adopt,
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
            ["v1", "likes", ns, id] => Self::Like { ns, id: Some(id) },
            ["v1", "likes", ns] => Self::Like { ns, id: None },
            ["v1", "counts", ns, id] => Self::Count { ns, id },
            ["v1", "counts", ns] => Self::Counts { ns },
            ["v1", "me", "liked", ns] => Self::OwnLiked { ns },
            ["v1", "me", "likes", ns] => Self::OwnLikes { ns },
            ["v1", "me", "adopt"] => Self::Adopt,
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
            Self::Adopt | Self::Visitors => &["POST"],
            _ => &["GET", "HEAD"],
        }
    }
}

pub async fn answer(invocation: &Invocation) -> Reply {
    let cors = &invocation.isolate.cors;
    let page = if cors.varies() { invocation.request.header("origin") } else { None };
    let mut reply = dispatch(invocation).await.unwrap_or_else(|problem| Reply::problem(&problem));
    let (path, query) = invocation.request.path_and_query();
    if let Some(names) = ignored::in_query(query, ignored::public_parameters(path)) {
        reply = reply.also(ignored::HEADER, names);
    }
    reply.shared_with(cors, cors.allow(page.as_deref()))
}

async fn dispatch(invocation: &Invocation) -> Result<Reply, Problem> {
    let request = &invocation.request;
    url::check_length(request.target())?;
    let (path, query) = request.path_and_query();
    if request.method == "OPTIONS" {
        return Ok(PREFLIGHT_HEADERS.iter().fold(Reply::new(204), |reply, (name, value)| reply.header(name, *value)));
    }
    let route = Route::find(path, invocation.isolate.demo);
    let route = route.ok_or_else(|| Problem::not_found("there is no such route"))?;
    if !route.methods().contains(&request.method.as_str()) {
        let refusal = Reply::problem(&Problem::new(405, "this route does not take that method"));
        return Ok(refusal.header("allow", route.methods().join(",")));
    }
    match route {
        Route::Like { ns, id } => likes::set_like(invocation, ns, id).await,
        Route::Count { ns, id } => reads::read_count(invocation, ns, id).await,
        Route::Counts { ns } => reads::read_counts(invocation, ns, query).await,
        Route::OwnLiked { ns } => likes::read_liked(invocation, ns, query).await,
        Route::OwnLikes { ns } => relay::list_own_likes(invocation, ns).await,
        Route::Top { ns } => reads::list_top(invocation, ns, query).await,
        Route::Item { ns, id } => reads::read_item(invocation, ns, id).await,
        Route::Adopt => relay::adopt(invocation).await,
        Route::Visitors => visitors::mint_visitor(invocation).await,
        Route::Button => Ok(Reply::new(200).body(SCRIPT_TYPE, BUTTON_JS.into()).header("cache-control", BUTTON_CACHED)),
        Route::Home => Ok(Reply::new(302).header("location", "/demo")),
        Route::Demo => relay::show_demo(invocation).await,
    }
}
