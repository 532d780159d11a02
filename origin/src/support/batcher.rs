//! Group commit: work that arrives while a batch is under way becomes the next batch. There is no timer, so a lone
//! job starts at once and batches grow with the load.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A batch that has run this long is waiting on something slow, and others may pass it.
const STALLED_AFTER: Duration = Duration::from_millis(25);
/// For [`Bounds::overdue_after`]: early enough that a job which does start can end before its caller gives up.
pub const OVERDUE_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Bounds {
    /// A batch closes once it weighs this much.
    pub batch_weight: usize,
    pub queue_weight: usize,
    pub batches_at_once: usize,
    /// A job that has waited this long is dropped if a full batch waits behind it. Otherwise, under overload, every
    /// job would start just as its caller gives up, and all the work would be wasted.
    pub overdue_after: Duration,
}

pub struct Batcher<Job> {
    bounds: Bounds,
    queue: Mutex<Queue<Job>>,
    run: Box<dyn Fn(Vec<Job>) -> BoxFuture<'static, ()> + Send + Sync>,
}

struct Queue<Job> {
    jobs: VecDeque<Waiting<Job>>,
    weight: usize,
    runners: usize,
    last_start: Instant,
}

struct Waiting<Job> {
    job: Job,
    weight: usize,
    since: Instant,
}

impl<Job: Send + 'static> Batcher<Job> {
    pub fn new<F>(bounds: Bounds, run: impl Fn(Vec<Job>) -> F + Send + Sync + 'static) -> Arc<Self>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let queue = Queue { jobs: VecDeque::new(), weight: 0, runners: 0, last_start: Instant::now() };
        Arc::new(Self { bounds, queue: Mutex::new(queue), run: Box::new(move |jobs| run(jobs).boxed()) })
    }

    pub fn is_full(&self) -> bool {
        self.queue.lock().weight >= self.bounds.queue_weight
    }

    /// Whether a job that arrives a moment from now is likely to be refused or dropped.
    pub fn is_crowded(&self) -> bool {
        let (Bounds { batch_weight, queue_weight, overdue_after, .. }, queue) = (self.bounds, self.queue.lock());
        let is_late = queue.jobs.front().is_some_and(|first| first.since.elapsed() > overdue_after / 3);
        queue.weight >= if is_late { batch_weight } else { queue_weight / 4 * 3 }
    }

    /// Gives the job back if the queue is full.
    pub fn push(self: &Arc<Self>, job: Job, weight: usize) -> Result<(), Job> {
        let mut queue = self.queue.lock();
        if queue.weight >= self.bounds.queue_weight {
            return Err(job);
        }
        queue.jobs.push_back(Waiting { job, weight, since: Instant::now() });
        queue.weight += weight;
        let worth_another = || queue.weight >= self.bounds.batch_weight || queue.last_start.elapsed() > STALLED_AFTER;
        if queue.runners == 0 || (queue.runners < self.bounds.batches_at_once && worth_another()) {
            queue.runners += 1;
            queue.last_start = Instant::now();
            tokio::spawn(self.clone().drain());
        }
        Ok(())
    }

    async fn drain(self: Arc<Self>) {
        loop {
            // Requests that are ready to run get to join first.
            tokio::task::yield_now().await;
            let Some(batch) = self.next_batch() else { return };
            // A panic drops the batch, which fails its callers; the queue must outlive it.
            _ = AssertUnwindSafe((self.run)(batch)).catch_unwind().await;
        }
    }

    fn next_batch(&self) -> Option<Vec<Job>> {
        let mut queue = self.queue.lock();
        let (mut batch, mut taken, now) = (Vec::new(), 0, Instant::now());
        while taken < self.bounds.batch_weight
            && let Some(Waiting { job, weight, since }) = queue.jobs.pop_front()
        {
            queue.weight -= weight;
            if now - since < self.bounds.overdue_after || taken + queue.weight < self.bounds.batch_weight {
                batch.push(job);
                taken += weight;
            }
        }
        queue.last_start = now;
        if batch.is_empty() {
            queue.runners -= 1;
            return None;
        }
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{Semaphore, mpsc};

    use super::*;

    const BOUNDS: Bounds =
        Bounds { batch_weight: 3, queue_weight: 4, batches_at_once: 1, overdue_after: Duration::from_secs(5) };

    #[tokio::test]
    async fn jobs_that_wait_go_together_and_a_full_queue_refuses() {
        let (started, mut batches) = mpsc::unbounded_channel();
        let gate = Arc::new(Semaphore::new(0));
        let held = gate.clone();
        let batcher = Batcher::new(BOUNDS, move |jobs: Vec<u8>| {
            started.send(jobs).unwrap();
            held.clone().acquire_owned().map(drop)
        });
        batcher.push(0, 1).unwrap();
        assert_eq!(batches.recv().await.unwrap(), [0]);
        assert_eq!([1, 2, 3, 4, 5].map(|job| batcher.push(job, 1)), [Ok(()), Ok(()), Ok(()), Ok(()), Err(5)]);
        gate.add_permits(1);
        assert_eq!(batches.recv().await.unwrap(), [1, 2, 3]);
        assert_eq!(batches.recv().await.unwrap(), [4]);
    }

    /// Holds jobs numbered from 0, the overdue ones first.
    fn waiting(overdue: u8, fresh: u8) -> Arc<Batcher<u8>> {
        let batcher = Batcher::new(Bounds { queue_weight: 100, ..BOUNDS }, |_: Vec<u8>| async {});
        let since = |job| match job < overdue {
            true => Instant::now() - BOUNDS.overdue_after,
            false => Instant::now() + Duration::from_secs(60),
        };
        let jobs: VecDeque<_> = (0..overdue + fresh).map(|job| Waiting { job, weight: 1, since: since(job) }).collect();
        *batcher.queue.lock() = Queue { weight: jobs.len(), jobs, runners: 1, last_start: Instant::now() };
        batcher
    }

    #[test]
    fn overdue_jobs_make_way_only_while_a_full_batch_is_left() {
        assert_eq!(waiting(4, 5).next_batch().unwrap(), [4, 5, 6]);
        assert_eq!(waiting(4, 1).next_batch().unwrap(), [2, 3, 4]);
        assert_eq!(waiting(2, 0).next_batch().unwrap(), [0, 1]);
    }

    #[test]
    fn a_queue_is_crowded_when_nearly_full_or_when_a_full_batch_is_late() {
        let queues = [(0, 74), (0, 75), (1, 1), (1, 2)];
        assert_eq!(queues.map(|(overdue, fresh)| waiting(overdue, fresh).is_crowded()), [false, true, false, true]);
    }
}
