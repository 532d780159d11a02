//! The bodies of calls to an origin, and of its replies.

use seawall_shared::problem::Problem;
use seawall_shared::wire::Results;
use serde::de::DeserializeOwned;

use crate::batcher::Answers;
use crate::platform::Fetched;

/// What the client is told when the origin refused one of the edge's own calls as a whole. That is never the
/// client's fault, so it is always a 503.
pub fn refusal(fetched: &Fetched) -> Problem {
    match (fetched.status, fetched.json::<Problem>()) {
        (401 | 403, Some(problem)) => Problem::unavailable(format!("the origin refused SERVICE_TOKEN: {problem}")),
        (_, Some(problem)) => Problem::unavailable(problem.detail),
        (status, None) => Problem::unavailable(format!("the origin gave an unreadable reply with status {status}")),
    }
}

pub fn answers<T: DeserializeOwned>(fetched: &Fetched, entries: usize) -> Answers<T> {
    match fetched.json::<Results<T>>() {
        Some(Results { results }) if fetched.status == 200 && results.len() == entries => Ok(results),
        _ => Err(refusal(fetched)),
    }
}

pub fn to_json(message: &impl serde::Serialize) -> Result<String, Problem> {
    serde_json::to_string(message).map_err(|error| Problem::new(500, error.to_string()))
}
