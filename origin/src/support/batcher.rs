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
/// A job that has waited this long is dropped if a full batch waits behind it. Otherwise, under overload, every job
/// would start just as its caller gives up, and all the work would be wasted.
const OVERDUE_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Bounds {
    /// A batch closes once it weighs this much.
    pub batch_weight: usize,
    pub queue_weight: usize,
    pub batches_at_once: usize,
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
            if now - since < OVERDUE_AFTER || taken + queue.weight < self.bounds.batch_weight {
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

    #[tokio::test]
    async fn jobs_that_wait_go_together_and_a_full_queue_refuses() {
        let (started, mut batches) = mpsc::unbounded_channel();
        let gate = Arc::new(Semaphore::new(0));
        let bounds = Bounds { batch_weight: 3, queue_weight: 4, batches_at_once: 1 };
        let held = gate.clone();
        let batcher = Batcher::new(bounds, move |jobs: Vec<u8>| {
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

    #[test]
    fn overdue_jobs_make_way_only_while_a_full_batch_is_left() {
        let next_batch = |overdue: u8, fresh: u8| {
            let bounds = Bounds { batch_weight: 3, queue_weight: 100, batches_at_once: 1 };
            let batcher = Batcher::new(bounds, |_: Vec<u8>| async {});
            let since = |job| match job < overdue {
                true => Instant::now() - OVERDUE_AFTER,
                false => Instant::now() + Duration::from_secs(60),
            };
            let jobs: VecDeque<_> =
                (0..overdue + fresh).map(|job| Waiting { job, weight: 1, since: since(job) }).collect();
            *batcher.queue.lock() = Queue { weight: jobs.len(), jobs, runners: 1, last_start: Instant::now() };
            batcher.next_batch().unwrap()
        };
        assert_eq!(next_batch(4, 5), [4, 5, 6]);
        assert_eq!(next_batch(4, 1), [2, 3, 4]);
        assert_eq!(next_batch(2, 0), [0, 1]);
    }
}
