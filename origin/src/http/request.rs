//! Reading requests. Ids are taken from the raw URL by the same code as at the edge, so both refuse alike.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::{Deref, RangeInclusive};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, Uri};
use http_body_util::BodyExt;
use seawall_shared::ids::{Namespace, Subject, User};
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use seawall_shared::url;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout};

use crate::counts::List;
use crate::ledger::Order;
use crate::likes::lists::PageRequest;
use crate::model::Window;

/// Room for the largest batch, even if most of its characters are escaped.
pub const BATCH_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Bytes of request bodies in memory at once.
static BODY_BUDGET: Semaphore = Semaphore::const_new(32 << 20);
/// Tells the bodies that have stalled to give up their share of the budget.
static ROOM_WANTED: Notify = Notify::const_new();
/// A body has stalled while its next [`STRIDE_BYTES`] take longer than this.
const STRIDE_TIME: Duration = Duration::from_millis(100);
const STRIDE_BYTES: usize = 16 << 10;
/// How long a body may wait for room, which is just enough to find out whether those who hold it have stalled. This is
/// for the whole body: one that waits keeps its share, so waiting anew for each chunk would let a crowd block itself.
const ROOM_PATIENCE: Duration = Duration::from_millis(200);

/// The fields of a body that its route does not know.
pub type Unknown = BTreeMap<String, IgnoredAny>;

/// The address at the other end of the connection.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn last_segment(uri: &Uri) -> &str {
    uri.path().rsplit('/').next().unwrap_or_default()
}

/// From a path that ends in `{ns}`.
pub fn namespace(uri: &Uri) -> Result<Namespace, Problem> {
    Namespace::parse(last_segment(uri))
}

/// From a path that ends in `{ns}/{id}`.
pub fn subject(uri: &Uri) -> Result<Subject, Problem> {
    url::subject(uri.path().rsplit('/').nth(1).unwrap_or_default(), last_segment(uri))
}

/// From a path that ends in `{ns}`, and `?id=a&id=b`.
pub fn subjects(uri: &Uri) -> Result<Vec<Subject>, Problem> {
    let ns = namespace(uri)?;
    Ok(url::ids(uri.query().unwrap_or_default())?.into_iter().map(|id| Subject { ns: ns.clone(), id }).collect())
}

/// An empty value is the same as none.
pub fn parameter(uri: &Uri, name: &str) -> Result<Option<String>, Problem> {
    let value = url::values(uri.query().unwrap_or_default(), name).next().transpose()?;
    Ok(value.filter(|value| !value.is_empty()).map(String::from))
}

pub fn number(uri: &Uri, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Problem> {
    let out_of_range =
        || Problem::bad_request(format!("{name} must be a whole number from {} to {}", range.start(), range.end()));
    let read = |text: String| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(out_of_range);
    parameter(uri, name)?.map(read).transpose()
}

pub fn choice<T: Copy>(uri: &Uri, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Problem> {
    let read = |text: String| {
        let names = || Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
        chosen.ok_or_else(|| Problem::bad_request(format!("{name} must be one of {}", names())))
    };
    parameter(uri, name)?.map(read).transpose()
}

pub fn flag(uri: &Uri, name: &str) -> Result<bool, Problem> {
    let read = |text: String| text.parse().map_err(|_| Problem::bad_request(format!("{name} must be true or false")));
    parameter(uri, name)?.map_or(Ok(false), read)
}

/// From a path that ends in `{user}`, and `?visitor=`.
pub fn user(uri: &Uri) -> Result<User, Problem> {
    User::parse(&url::decode(last_segment(uri))?, flag(uri, "visitor")?)
}

/// Which top list is asked for.
pub fn list(uri: &Uri) -> Result<List, Problem> {
    let order = choice(uri, "by", &[("count", Order::Count), ("score", Order::Score)])?;
    let window = choice(uri, "window", &Window::ALL.map(|window| (window.name(), window)))?;
    Ok(List { order: order.unwrap_or(Order::Count), window })
}

pub fn page(uri: &Uri, default_limit: usize, most: usize) -> Result<PageRequest, Problem> {
    Ok(PageRequest {
        limit: number(uri, "limit", 1..=most)?.unwrap_or(default_limit),
        cursor: parameter(uri, "cursor")?,
    })
}

pub fn check_batch_size(entries: usize) -> Result<(), Problem> {
    match entries {
        ..=OPERATIONS_PER_BATCH => Ok(()),
        _ => Err(Problem::bad_request(format!(
            "a batch takes at most {OPERATIONS_PER_BATCH} operations, and this one has {entries}"
        ))),
    }
}

/// A whole body, which counts against the budget for as long as it is held.
pub struct Payload {
    bytes: Vec<u8>,
    budget: Option<SemaphorePermit<'static>>,
}

impl Payload {
    pub async fn read(mut body: Body, limit: usize) -> Result<Self, Problem> {
        let (mut payload, mut received) = (Some(Self { bytes: Vec::new(), budget: None }), 0);
        // A client that is cut off while it sends never sees the reply, so a refused body is read and thrown away.
        let read = async {
            let (mut stalls_at, mut patience) = (Instant::now() + STRIDE_TIME, ROOM_PATIENCE);
            while received <= 16 * limit {
                let must_make_room = async {
                    sleep_until(stalls_at).await;
                    ROOM_WANTED.notified().await;
                };
                let frame = tokio::select! {
                    biased;
                    frame = body.frame() => frame,
                    () = must_make_room, if received > 0 && payload.is_some() => {
                        payload = None;
                        continue;
                    }
                };
                let Some(frame) = frame else { break };
                let chunk =
                    frame.map_err(|_| Problem::bad_request("the body was cut short"))?.into_data().unwrap_or_default();
                let strides = received / STRIDE_BYTES;
                received += chunk.len();
                if let Some(so_far) = payload.take().filter(|_| received <= limit) {
                    payload = so_far.extended(&chunk, &mut patience).await;
                }
                if received / STRIDE_BYTES > strides {
                    stalls_at = Instant::now() + STRIDE_TIME;
                }
            }
            Ok(())
        };
        timeout(BODY_TIMEOUT, read)
            .await
            .unwrap_or(Err(Problem::new(408, "the body took more than 10 s to arrive")))?;
        if received > limit {
            return Err(Problem::new(413, format!("the body is larger than {limit} bytes")));
        }
        payload.ok_or_else(|| Problem::unavailable("the origin is receiving too much at once"))
    }

    /// Only bytes that have arrived are charged, so a slow client cannot reserve what it does not send.
    async fn extended(mut self, chunk: &[u8], patience: &mut Duration) -> Option<Self> {
        let more = take_room(u32::try_from(chunk.len()).ok()?, patience).await?;
        match &mut self.budget {
            Some(budget) => budget.merge(more),
            none => *none = Some(more),
        }
        self.bytes.extend_from_slice(chunk);
        Some(self)
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Problem> {
        serde_json::from_slice(&self.bytes)
            .map_err(|error| Problem::bad_request(format!("the body is not the expected JSON: {error}")))
    }
}

/// Takes the time that it waits off `patience`.
async fn take_room(bytes: u32, patience: &mut Duration) -> Option<SemaphorePermit<'static>> {
    if let Ok(room) = BODY_BUDGET.try_acquire_many(bytes) {
        return Some(room);
    }
    let mut room = std::pin::pin!(BODY_BUDGET.acquire_many(bytes));
    while !patience.is_zero() {
        ROOM_WANTED.notify_waiters();
        let began = Instant::now();
        let waited = timeout(STRIDE_TIME / 2, &mut room).await;
        *patience = patience.saturating_sub(began.elapsed());
        if let Ok(room) = waited {
            return room.ok();
        }
    }
    None
}

impl Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
