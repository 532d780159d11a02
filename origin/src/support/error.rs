use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use seawall_shared::problem::Problem;

use super::clock;

pub type StoreResult<T> = Result<T, StoreError>;

/// Why a call to a store gave no answer. Most variants start with the store's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0} is unavailable")]
    Down(&'static str),
    #[error("{0} did not answer in time")]
    TimedOut(&'static str),
    #[error("{0} has too many calls waiting")]
    Busy(&'static str),
    #[error("the connection to {0} failed: {1}")]
    Connection(&'static str, String),
    #[error("{0} said: {1}")]
    Refused(&'static str, String),
    #[error("{0} cannot write, because its disk is full")]
    Full(&'static str),
    #[error("{0} is read-only")]
    ReadOnly(&'static str),
    #[error("the server is {0}, and Seawall needs {1} or later")]
    TooOld(String, &'static str),
    #[error("MySQL ended this transaction, which conflicted with another")]
    Conflict,
    #[error("{0} holds something that this release cannot read: {1}")]
    Unreadable(&'static str, String),
    /// The server works, but is set up so that it cannot do what is asked. This says why, and how to mend it.
    #[error("{0}")]
    Unusable(String),
    /// A feed cannot go on from a cursor without skipping something. This says why.
    #[error("{0}")]
    Gone(String),
}

impl StoreError {
    /// Whether the store is away or out of service, as opposed to refusing this one call.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Down(_) | Self::TimedOut(_) | Self::Connection(..) | Self::ReadOnly(_))
    }

    /// Whether the cause may be some of the rows that were written, so that the others would pass without them.
    pub fn may_be_of_rows(&self) -> bool {
        matches!(self, Self::Refused(..) | Self::TimedOut(_) | Self::Conflict | Self::Unreadable(..))
    }
}

/// A store's own words can hold addresses and data, so they go to the log and never to a client.
impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        use StoreError::*;
        match error {
            Down(_) | TimedOut(_) | Busy(_) | Full(_) | ReadOnly(_) | TooOld(..) | Unusable(_) | Conflict => {
                Self::unavailable(error.to_string())
            }
            Gone(cause) => Self::new(410, cause),
            Connection(store, _) => Self::unavailable(format!("the connection to {store} failed")),
            Refused(store, _) | Unreadable(store, _) => Self::unavailable(format!("{store} could not do it")),
        }
    }
}

/// Gives a call up when the time is over. `awaited` is what then did not answer.
pub async fn within<T>(
    awaited: &'static str,
    patience: Duration,
    call: impl Future<Output = StoreResult<T>>,
) -> StoreResult<T> {
    tokio::time::timeout(patience, call).await.unwrap_or(Err(StoreError::TimedOut(awaited)))
}

pub trait Reported {
    /// Logs a failure: at most ten a second, and none for a store whose breaker has already said that it is down.
    fn reported(self, doing: &'static str) -> Self;
}

impl<T> Reported for StoreResult<T> {
    fn reported(self, doing: &'static str) -> Self {
        static LAST_TENTH: AtomicU64 = AtomicU64::new(0);
        if let Err(error) = &self
            && !matches!(error, StoreError::Down(_) | StoreError::ReadOnly(_))
        {
            let tenth = clock::now_ms() / 100;
            if LAST_TENTH.swap(tenth, Relaxed) != tenth {
                tracing::warn!(%error, "failed at {doing}");
            }
        }
        self
    }
}
