//! What a simulation puts in the place of the machine: a virtual clock, hosts that can die or freeze, and links
//! between them. It all runs in one thread, on tokio's paused clock, and draws from one seeded generator.

mod link;

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

pub use self::link::{Link, Server};
use super::{Defence, clock};

/// Every simulation starts at this time of day, in Unix microseconds.
const START_US: u64 = 1_800_000_000_000_000;

struct World {
    started_at: Instant,
    last_us: u64,
    without: Option<Defence>,
}

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
    static HOST: RefCell<Option<Arc<Host>>> = const { RefCell::new(None) };
}

/// Runs `story` to its end. The same seed gives the same run.
pub fn simulate<T>(seed: u64, without: Option<Defence>, story: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    fastrand::seed(seed);
    let result = runtime.block_on(async {
        WORLD.set(Some(World { started_at: Instant::now(), last_us: 0, without }));
        story.await
    });
    drop(runtime);
    WORLD.set(None);
    result
}

/// Milliseconds since the simulation began.
pub fn elapsed_ms() -> u64 {
    WORLD.with_borrow(|world| world.as_ref().map_or(0, |world| clock::millis(world.started_at.elapsed())))
}

pub fn lacks(defence: Defence) -> bool {
    WORLD.with_borrow(|world| world.as_ref().is_some_and(|world| world.without == Some(defence)))
}

/// The paused clock moves by milliseconds. As on a real one, no two readings are the same.
pub fn true_time_us() -> Option<u64> {
    WORLD.with_borrow_mut(|world| {
        let world = world.as_mut()?;
        world.last_us = (world.last_us + 1).max(START_US + world.started_at.elapsed().as_micros() as u64);
        Some(world.last_us)
    })
}

pub fn host_time_us() -> Option<u64> {
    Some(this_host()?.time_us())
}

/// A host's clock never goes back, so its time will do.
pub fn next_version() -> Option<u64> {
    host_time_us().or_else(true_time_us)
}

pub fn this_host() -> Option<Arc<Host>> {
    HOST.with_borrow(Clone::clone)
}

pub fn on_this_host(task: impl Future<Output = ()>) -> impl Future<Output = ()> {
    let (host, task) = (this_host(), Box::pin(task));
    async move {
        match host {
            Some(host) => _ = host.run(task).await,
            None => task.await,
        }
    }
}

/// One origin's process.
pub struct Host {
    /// A process that takes the place of a dead one has the same number.
    pub number: usize,
    skew_ms: i64,
    state: Mutex<HostState>,
}

#[derive(Clone, Copy)]
enum HostState {
    FrozenUntil(Instant),
    Dead,
}

impl Host {
    pub fn new(number: usize, skew_ms: i64) -> Arc<Self> {
        Arc::new(Self { number, skew_ms, state: Mutex::new(HostState::FrozenUntil(Instant::now())) })
    }

    pub fn time_us(&self) -> u64 {
        clock::machine_us().saturating_add_signed(self.skew_ms * 1_000)
    }

    pub fn kill(&self) {
        *self.state.lock() = HostState::Dead;
    }

    pub fn freeze(&self, time: Duration) {
        if let HostState::FrozenUntil(until) = &mut *self.state.lock() {
            *until = (*until).max(Instant::now() + time);
        }
    }

    pub fn is_frozen(&self) -> bool {
        matches!(self.state(), HostState::FrozenUntil(until) if until > Instant::now())
    }

    /// Calls `work` with this host's clock.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        let outer = HOST.replace(Some(self.clone()));
        let result = work();
        HOST.set(outer);
        result
    }

    /// Runs a task as part of this process, as are the tasks that it starts. `None` if the process dies first.
    pub async fn run<T>(self: Arc<Self>, task: impl Future<Output = T>) -> Option<T> {
        let (mut task, mut thaw) = (pin!(task), None);
        let step = poll_fn(|context| match self.state() {
            HostState::Dead => Poll::Ready(None),
            HostState::FrozenUntil(until) if until > Instant::now() => {
                thaw.insert(Box::pin(sleep_until(until))).as_mut().poll(context).map(|()| None)
            }
            HostState::FrozenUntil(_) => self.enter(|| task.as_mut().poll(context)).map(Some),
        });
        step.await
    }

    fn state(&self) -> HostState {
        *self.state.lock()
    }
}
