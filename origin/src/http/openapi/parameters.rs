//! The parts of URLs. Handlers read them from the raw URL, by the same code as the edge.
#![expect(dead_code, reason = "these types only describe")]

use jiff::Timestamp;
use utoipa::IntoParams;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Ns {
    /// A namespace that the config declares
    #[param(pattern = "^[a-z0-9_-]{1,32}$", example = "posts")]
    ns: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Id {
    /// Up to 512 bytes of UTF-8 without control characters, and not `.` or `..`
    #[param(min_length = 1, max_length = 512)]
    id: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct QueriedId {
    /// Up to 512 bytes of UTF-8 without control characters, and not `.` or `..`
    #[param(min_length = 1, max_length = 512)]
    id: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Ids {
    /// Once for each id: `?id=a&id=b`
    #[param(min_items = 1, max_items = 100)]
    id: Vec<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Limit {
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<u32>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LongLimit {
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Cursor {
    /// The `next` of the page before
    cursor: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Following {
    /// For how many seconds to wait, if there is no change yet
    #[param(maximum = 30, default = 0)]
    wait: Option<u32>,
    /// Some of like, base, alias, ban and erase, with commas between
    #[param(default = "like")]
    kinds: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Sample {
    /// Also watches Redis's own HOTKEYS for this many seconds
    #[param(minimum = 1, maximum = 5)]
    sample: Option<u32>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Expectation {
    /// The reads a second to prepare for
    #[param(maximum = 1_000_000_000)]
    rate: Option<u32>,
    /// When the pin ends by itself
    until: Option<Timestamp>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct UserName {
    /// Up to 128 bytes of UTF-8
    #[param(min_length = 1, max_length = 128)]
    user: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct IsVisitor {
    /// Whether the name is a visitor's
    #[param(default = false)]
    visitor: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Reaction {
    /// One of the namespace's reactions; by default its first
    #[param(pattern = "^[a-z0-9_]{1,16}$")]
    reaction: Option<String>,
    /// Up to the namespace's `max_amount`
    #[param(minimum = 1, maximum = 100, default = 1)]
    amount: Option<u32>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Ranking {
    /// Counts only the likes that were made this lately
    #[param(pattern = "^(1h|24h|7d|30d)$")]
    window: Option<String>,
    #[param(pattern = "^(count|score)$", default = "count")]
    by: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DryRun {
    /// Changes nothing
    #[param(default = false)]
    dry_run: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Erase {
    /// Also removes the name from every store, as a job
    #[param(default = false)]
    erase: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct JobName {
    job: String,
}
