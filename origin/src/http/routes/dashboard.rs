//! What the dashboard reads besides the admin API. It is built into the same binary, so these may change at any time.

use std::cmp::Reverse;

use axum::http::{HeaderMap, Uri};
use seawall_shared::freshness::COUNT;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::problem::Problem;
use serde_json::{Value, json};

use super::State;
use crate::app::App;
use crate::app::activity::{PATIENCE, Rates};
use crate::config::Ack;
use crate::config::AdminScope::{Read, Write};
use crate::http::reply::{self, Reply};
use crate::http::request;
use crate::model::{Job, Work, format};
use crate::support::breaker::Breaker;

const MOST_JOBS: usize = 50;

/// This waits only briefly for any store, so that it tells a frozen origin from an outage behind it.
pub async fn get_overview(app: State, headers: HeaderMap) -> Reply {
    let (grant, core) = (app.auth.admin.check(&headers, Read)?, &app.core);
    let ((Rates { rates, mut most_liked }, origins), standbys) =
        tokio::join!(app.activity.of_all(), tokio::time::timeout(PATIENCE, core.live.standbys()));
    most_liked.retain(|(subject, _)| grant.covers(&subject.ns).is_ok());
    most_liked.sort_by_key(|(subject, likes)| (Reverse(*likes), subject.clone()));
    let standbys = standbys.ok().and_then(Result::ok).map(|all| {
        Vec::from_iter(all.into_iter().map(|standby| json!({ "address": standby.address, "up": standby.up })))
    });
    let namespaces = app.config.namespaces.iter().filter(|(ns, _)| grant.covers(ns).is_ok());
    let namespaces = namespaces.map(|(ns, config)| json!({ "ns": ns, "has_reactions": config.reactions().is_some() }));
    let sources = app.items.sources.load();
    Ok(reply::json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "token": {
            "name": grant.name,
            "can_write": app.auth.admin.check(&headers, Write).is_ok(),
            "covers_all": grant.covers_all().is_ok(),
        },
        "namespaces": Vec::from_iter(namespaces),
        "has_redis": core.live.is_shared(),
        "needs_database": !core.live.is_shared() || app.config.likes.ack == Ack::Database,
        "database": server(core.ledger.breaker().store, core.ledger.breaker()),
        "primaries": core.live.primaries(),
        "standbys": standbys,
        "kafka": core.topic.as_ref().map(|topic| server("Kafka", topic.breaker())),
        "sources": Vec::from_iter(sources.iter().map(|(ns, it)| server(&format!("The source of {ns}"), it.breaker()))),
        "origins": origins,
        "rates": rates,
        "most_liked": most_liked,
    })))
}

pub async fn list_top(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let top = app.top.read(&namespace(&app, &headers, &uri)?, request::list(&uri)?).await?;
    Ok(reply::json(&json!({ "top": top.value[..], "is_stale": !COUNT.is_fresh(top.age_ms) })))
}

/// The id is in the query, where no browser takes it for a step in the path.
pub async fn get_subject(app: State, headers: HeaderMap, uri: Uri) -> Reply {
    let ns = namespace(&app, &headers, &uri)?;
    let asked = Subject { ns, id: Id::parse(&request::parameter(&uri, "id")?.unwrap_or_default())? };
    let (aliases, total) = (app.core.facts.aliases().clone(), app.core.counts.read_one(&asked).await?);
    let subject = aliases.resolve(&asked);
    Ok(reply::json(&json!({
        "id": subject.id,
        "aliases": Vec::from_iter(aliases.sources_of(subject).iter().map(|alias| &alias.id)),
        "tally": app.core.facts.vocabulary.of(&subject.ns)?.count(&total.value.tally),
        "is_stale": !COUNT.is_fresh(total.age_ms),
        "is_pinned": app.core.hot.promoted().get(subject).is_some_and(|hot| hot.pin.is_some()),
    })))
}

/// Those that are running, whoever started them.
pub async fn list_jobs(app: State, headers: HeaderMap) -> Reply {
    let grant = app.auth.admin.check(&headers, Read)?;
    let jobs = app.core.ledger.running_jobs(MOST_JOBS).await?.into_iter().filter_map(|stored| {
        let (title, ns) = describe(format::decode::<Job>(&stored.body).ok()?.work);
        ns.map_or(grant.covers_all(), |ns| grant.covers(&ns)).ok()?;
        Some(json!({ "id": stored.id, "title": title, "done": stored.done }))
    });
    Ok(reply::json(&json!({ "jobs": Vec::from_iter(jobs) })))
}

fn describe(work: Work) -> (String, Option<Namespace>) {
    match work {
        Work::Merge(Subject { ns, id }) => (format!("Merge {ns} / {id}"), Some(ns)),
        Work::Retell(Subject { ns, id }) => (format!("Send {ns} / {id} to the other regions"), Some(ns)),
        Work::Remove(selection) => (format!("Remove likes in {}", selection.ns), Some(selection.ns)),
        Work::Rescore(ns) => (format!("Rank {ns} by its weights"), Some(ns)),
        Work::Ban(_) => ("Ban a user".into(), None),
        Work::Erase(_) => ("Erase a user".into(), None),
        Work::FillBuckets => ("Put earlier likes into the top lists".into(), None),
    }
}

fn namespace(app: &App, headers: &HeaderMap, uri: &Uri) -> Result<Namespace, Problem> {
    let (grant, ns) = (app.auth.admin.check(headers, Read)?, request::namespace(uri)?);
    app.auth.namespace(&ns)?;
    grant.covers(&ns).map(|()| ns)
}

fn server(name: &str, breaker: &Breaker) -> Value {
    json!({ "name": name, "address": breaker.address, "up": breaker.is_up() })
}
