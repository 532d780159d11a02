//! A circuit breaker that is worked by a probe, so that no request is ever spent on testing a dead server, and one
//! slow query cannot shut out a healthy one.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{StoreError, StoreResult, within};

const PROBE_EVERY: Duration = Duration::from_millis(250);
const PROBE_AT_MOST_EVERY: Duration = Duration::from_millis(20);

pub struct Breaker {
    pub store: &'static str,
    pub address: String,
    state: Mutex<State>,
    /// A `watch` channel would wake the waiting calls in a random order, which no simulation could repeat.
    opening: Notify,
    suspicion: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    Closed,
    /// Calls go through, and only reads succeed.
    ReadOnly,
    Open,
}

impl Breaker {
    /// It lets nothing through until the first probe succeeds.
    pub fn new(store: &'static str, address: String) -> Self {
        Self { store, address, state: Mutex::new(State::Untried), opening: Notify::new(), suspicion: Notify::new() }
    }

    /// Whether the store takes writes too.
    pub fn is_up(&self) -> bool {
        *self.state.lock() == State::Closed
    }

    pub fn is_readable(&self) -> bool {
        matches!(*self.state.lock(), State::Closed | State::ReadOnly)
    }

    pub async fn opened(&self) {
        let opening = self.opening.notified();
        if self.is_readable() {
            opening.await;
        }
    }

    /// Runs a call, unless the breaker is open, and gives it up when the breaker opens or the time is over.
    pub async fn guard<T>(&self, timeout: Duration, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        if !self.is_readable() {
            return Err(StoreError::Down(self.store));
        }
        let result = tokio::select! {
            biased;
            result = self.within(timeout, call) => result,
            () = self.opened() => Err(StoreError::Down(self.store)),
        };
        if result.as_ref().is_err_and(StoreError::is_outage) {
            self.suspicion.notify_one();
        }
        result
    }

    pub async fn within<T>(&self, timeout: Duration, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        within(self.store, timeout, call).await
    }

    /// Waits until it is time to probe again, which is sooner after a call has failed.
    pub async fn probe_due(&self) {
        tokio::time::sleep(PROBE_AT_MOST_EVERY).await;
        _ = tokio::time::timeout(PROBE_EVERY, self.suspicion.notified()).await;
    }

    pub fn record_probe<T>(&self, result: &StoreResult<T>) {
        let next = match result {
            Ok(_) => State::Closed,
            Err(StoreError::ReadOnly(_)) => State::ReadOnly,
            Err(_) => State::Open,
        };
        let last = std::mem::replace(&mut *self.state.lock(), next);
        match result {
            _ if last == next => {}
            Ok(_) => tracing::info!(address = self.address, "{} is up", self.store),
            Err(error @ StoreError::ReadOnly(_)) => tracing::warn!(address = self.address, "{error}"),
            Err(error) => {
                self.opening.notify_waiters();
                tracing::warn!(address = self.address, %error, "{} is down", self.store);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn opening_releases_waiting_calls_and_refuses_new_ones() {
        let breaker = Breaker::new("Redis", String::new());
        breaker.record_probe(&Ok(()));
        let waiting = breaker.guard(Duration::MAX, std::future::pending::<StoreResult<()>>());
        let open = async { breaker.record_probe::<()>(&Err(StoreError::TimedOut("Redis"))) };
        assert!(matches!(tokio::join!(biased; waiting, open).0, Err(StoreError::Down(_))));
        assert!(breaker.guard(Duration::MAX, async { Ok(()) }).await.is_err());
        breaker.record_probe(&Ok(()));
        assert!(breaker.guard(Duration::MAX, async { Ok(()) }).await.is_ok());
    }
}
