//! The way from an origin to a server, on which a call can be late, lost, or carried out after its caller has gone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::{elapsed_ms, this_host};
use crate::support::breaker::Breaker;
use crate::support::{StoreError, StoreResult, tasks};

pub struct Server {
    name: &'static str,
    condition: Mutex<Condition>,
}

#[derive(Default)]
pub struct Condition {
    pub is_down: bool,
    /// Counts its deaths. A call that was sent before one is never carried out after it.
    pub life: u64,
    pub frozen_until: Option<Instant>,
    /// The most that a call takes each way.
    pub delay_ms: u64,
    /// One reply in this many is lost.
    pub loses_one_in: Option<u32>,
    /// The host whose calls do not arrive.
    pub cut_from: Option<usize>,
    /// The present second, and the calls in it.
    calls: (u64, u64),
    pub most_calls_in_a_second: u64,
}

impl Server {
    pub fn new(name: &'static str) -> Arc<Self> {
        Arc::new(Self { name, condition: Mutex::default() })
    }

    pub fn condition(&self) -> MutexGuard<'_, Condition> {
        self.condition.lock()
    }

    pub fn kill(&self) {
        let mut condition = self.condition();
        (condition.is_down, condition.life) = (true, condition.life + 1);
    }

    /// Ends whatever ails it.
    pub fn recover(&self, delay_ms: u64) {
        let mut condition = self.condition();
        *condition = Condition {
            is_down: false,
            frozen_until: None,
            delay_ms,
            loses_one_in: None,
            cut_from: None,
            ..*condition
        };
    }

    async fn travel(&self) {
        let delay_ms = fastrand::u64(..=self.condition().delay_ms);
        if delay_ms > 0 {
            sleep(Duration::from_millis(delay_ms)).await;
        }
        let frozen_until = || self.condition().frozen_until.filter(|until| *until > Instant::now());
        while let Some(until) = frozen_until() {
            sleep_until(until).await;
        }
    }

    async fn serve<T>(&self, life: u64, work: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let broken = || StoreError::Connection(self.name, "it was closed".into());
        let is_broken = || matches!(&*self.condition(), now if now.is_down || now.life != life);
        self.travel().await;
        if is_broken() {
            return Err(broken());
        }
        let result = work.await;
        self.travel().await;
        let is_lost = self.condition().loses_one_in.is_some_and(|replies| fastrand::u32(..replies) == 0);
        if is_lost || is_broken() { Err(broken()) } else { result }
    }
}

#[derive(Clone)]
pub struct Link {
    pub breaker: Arc<Breaker>,
    server: Arc<Server>,
    host: Option<usize>,
}

impl Link {
    /// Returns after the first probe, and goes on probing for as long as its host lives. `heard` is told of each answer.
    pub async fn open(server: Arc<Server>, patience: Duration, heard: impl Fn() + Send + Sync + 'static) -> Self {
        let breaker = Arc::new(Breaker::new(server.name, String::new()));
        let link = Self { breaker, server, host: this_host().map(|host| host.number) };
        link.probe(patience, &heard).await;
        let probed = link.clone();
        tasks::spawn(async move {
            loop {
                probed.breaker.probe_due().await;
                probed.probe(patience, &heard).await;
            }
        });
        link
    }

    /// Has the server do `work`, which goes on if its caller gives up or dies. The caller sets the time limit.
    pub async fn send<T: Send + 'static>(
        &self,
        work: impl Future<Output = StoreResult<T>> + Send + 'static,
    ) -> StoreResult<T> {
        let Some(life) = self.depart() else { return std::future::pending().await };
        let (server, (reply, replied)) = (self.server.clone(), oneshot::channel());
        tokio::spawn(async move { _ = reply.send(server.serve(life, work).await) });
        replied.await.unwrap_or(Err(StoreError::Down(self.server.name)))
    }

    pub fn is_cut(&self) -> bool {
        self.host.is_some() && self.server.condition().cut_from == self.host
    }

    /// The server's life, unless the call is lost on its way.
    fn depart(&self) -> Option<u64> {
        let (is_cut, second, mut condition) = (self.is_cut(), elapsed_ms() / 1_000, self.server.condition());
        condition.calls = (second, if condition.calls.0 == second { condition.calls.1 + 1 } else { 1 });
        condition.most_calls_in_a_second = condition.most_calls_in_a_second.max(condition.calls.1);
        (!is_cut).then_some(condition.life)
    }

    async fn probe(&self, patience: Duration, heard: &impl Fn()) {
        let answer = self.breaker.within(patience, self.send(async { Ok(()) })).await;
        self.breaker.record_probe(&answer.map(|()| heard()));
    }
}
