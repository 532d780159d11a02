//! The handlers, by who calls them.

pub mod admin;
pub mod edge;
pub mod pages;
pub mod probes;
pub mod public;
pub mod service;

use std::sync::Arc;

use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use serde::{Serialize, Serializer};

type State = axum::extract::State<Arc<crate::app::App>>;

/// Runs `work` on the entries that passed their checks, and returns a result for every entry, in order. So a bad
/// entry never affects the others in its batch.
async fn for_valid<T, R, F>(
    entries: impl Iterator<Item = Result<T, Problem>>,
    work: impl FnOnce(Vec<T>) -> F,
) -> Result<Vec<Result<R, Problem>>, Problem>
where
    F: Future<Output = Result<Vec<Result<R, Problem>>, Problem>>,
{
    let (mut valid, mut refused) = (Vec::with_capacity(entries.size_hint().0), Vec::new());
    for (index, entry) in entries.enumerate() {
        match entry {
            Ok(entry) => valid.push(entry),
            Err(problem) => refused.push((index, problem)),
        }
    }
    let mut results = work(valid).await?;
    for (index, problem) in refused {
        results.insert(index.min(results.len()), Err(problem));
    }
    Ok(results)
}

/// Serialises as an object from each subject's id to its value.
struct ById<'a, V>(&'a [Subject], Vec<V>);

impl<V: Serialize> Serialize for ById<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|subject| &subject.id).zip(&self.1))
    }
}
