//! The routes that the edge calls, for the public. `seawall_shared::wire` describes them.

use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use seawall_shared::wire::{self, CountBatch, CountReply, LikeBatch, LikedBatch, Results};

use super::{State, checked_click, for_valid, outcomes};
use crate::app::App;
use crate::auth::{Feature, Grant};
use crate::config::{NamespaceConfig, ServiceScope};
use crate::http::reply::{self, Caching, Refusal, Reply};
use crate::http::request::{self, BATCH_BYTES, Payload, check_batch_size};
use crate::model::Reactions;
use crate::support::clock;

pub async fn set_likes(app: State, request: Request) -> Response {
    let mut reply = apply_likes(&app, request)
        .await
        .unwrap_or_else(|refusal| ([(wire::UNAPPLIED_HEADER, HeaderValue::from_static("1"))], refusal).into_response());
    reply.headers_mut().insert(wire::CLOCK_HEADER, clock::now_ms().into());
    reply
}

/// After an error, nothing was applied.
async fn apply_likes(app: &App, request: Request) -> Reply {
    let (grant, body) = open(app, request).await?;
    app.core.metrics.edge_like_calls.inc();
    app.writer.admit_batch(&body)?;
    let LikeBatch { deadline_ms, made_by_ms, knows_reactions, clicks } = body.json()?;
    check_batch_size(clicks.len())?;
    let patience = Duration::from_millis(deadline_ms.saturating_sub(clock::now_ms()));
    if patience.is_zero() {
        return Err(Refusal(Problem::unavailable("the batch reached the origin after its deadline")));
    }
    let clicks = clicks.into_iter().map(|click| {
        app.auth.may_like(&click.subject, &click.user)?;
        grant.covers(&click.subject.ns)?;
        match checked_click(app, click)? {
            (click, reactions) if reactions.are_declared() && !knows_reactions => Err(Problem::new(
                409,
                format!("\"{}\" has reactions, which this Worker would drop: upgrade the Worker", click.subject.ns),
            )),
            checked => Ok(checked),
        }
    });
    let (made_by_us, mut count_age_ms) = (made_by_ms.map_or(u64::MAX, |ms| ms.saturating_mul(1_000)), 0);
    let write = async |checked: Vec<_>| {
        let (clicks, reactions): (_, Vec<_>) = checked.into_iter().unzip();
        let (answers, age_ms) = app.writer.write_for_edge(clicks, patience, made_by_us).await?;
        count_age_ms = age_ms;
        Ok(outcomes(answers, &reactions))
    };
    let mut reply = reply::json(&Results { results: for_valid(clicks, write).await? });
    reply.headers_mut().insert(wire::COUNT_AGE_HEADER, count_age_ms.into());
    Ok(reply)
}

pub async fn get_counts(app: State, request: Request) -> Reply {
    let (grant, body) = open(&app, request).await?;
    let CountBatch { queries } = body.json()?;
    check_batch_size(queries.len())?;
    let subjects = queries.into_iter().map(|query| {
        admit(&app, grant, &query.subject, Feature::Counts)?;
        record_hits(&app, &query.subject, query.hits);
        Ok(query.subject)
    });
    let results = for_valid(subjects, async |subjects: Vec<Subject>| {
        let replies = subjects.iter().zip(app.core.counts.read(&subjects).await).map(|(subject, total)| {
            let (total, max_stale_ms) = (total?, clock::millis(app.auth.namespace(&subject.ns)?.max_stale));
            let cache_status = Caching::of_counts(&app).status(&total).to_str().unwrap_or_default().to_owned();
            let count = app.core.facts.vocabulary.of(&subject.ns)?.count(&total.value.tally);
            Ok(CountReply { count, age_ms: total.age_ms, max_stale_ms, cache_status })
        });
        Ok(replies.collect())
    });
    Ok(reply::json(&Results { results: results.await? }))
}

pub async fn get_liked(app: State, request: Request) -> Reply {
    let (grant, body) = open(&app, request).await?;
    let LikedBatch { knows_reactions, pairs } = body.json()?;
    check_batch_size(pairs.len())?;
    let pairs = pairs.into_iter().map(|pair| admit(&app, grant, &pair.0, Feature::Likes).map(|_| pair));
    let results = for_valid(pairs, async |pairs: Vec<(Subject, _)>| {
        let namespaces = Vec::from_iter(pairs.iter().map(|(subject, _)| subject.ns.clone()));
        let own = |(said, ns): (Result<_, _>, _)| match knows_reactions {
            true => app.core.facts.vocabulary.of(&ns)?.own(said?),
            false => Reactions::default().own(said?),
        };
        Ok(app.own_likes.read(pairs).await.into_iter().zip(namespaces).map(own).collect())
    });
    Ok(reply::json(&Results { results: results.await? }))
}

pub async fn get_item(app: State, request: Request) -> Reply {
    let (head, _) = request.into_parts();
    let (grant, subject) = (app.auth.service.check(&head.headers, ServiceScope::Edge)?, request::subject(&head.uri)?);
    let max_stale_ms = clock::millis(admit(&app, grant, &subject, Feature::Items)?.max_stale);
    let hits = request::header(&head.headers, &const { HeaderName::from_static(wire::HITS_HEADER) });
    record_hits(&app, &subject, hits.and_then(|hits| hits.parse().ok()).unwrap_or(0));

    let item = app.items.cache.get(&subject).await?;
    let mut reply = Caching::of_items(&app).describe(reply::item(item.value.as_ref(), &head.headers), &item, false);
    reply.headers_mut().insert(wire::AGE_HEADER, item.age_ms.into());
    reply.headers_mut().insert(wire::MAX_STALE_HEADER, max_stale_ms.into());
    Ok(reply)
}

fn record_hits(app: &App, subject: &Subject, hits: u32) {
    app.core.hot.record_edge_hits(subject, hits);
    app.core.metrics.edge_hits.inc_by(hits.into());
}

async fn open(app: &App, request: Request) -> Result<(Grant<'_>, Payload), Problem> {
    let grant = app.auth.service.check(request.headers(), ServiceScope::Edge)?;
    Ok((grant, Payload::read(request.into_body(), BATCH_BYTES).await?))
}

fn admit<'a>(
    app: &'a App,
    grant: Grant<'_>,
    subject: &Subject,
    feature: Feature,
) -> Result<&'a NamespaceConfig, Problem> {
    let namespace = app.auth.public(subject, feature)?;
    grant.covers(&subject.ns).map(|()| namespace)
}
