//! Group commit: work that arrives while a batch is under way becomes the next batch. There is no timer, so a lone
//! job starts at once and batches grow with the load.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

/// A batch that has run this long is waiting on something slow, and others may pass it.
const STALLED_AFTER: Duration = Duration::from_millis(25);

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
    jobs: VecDeque<(Job, usize)>,
    weight: usize,
    runners: usize,
    last_start: Instant,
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
        queue.jobs.push_back((job, weight));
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
        let (mut batch, mut taken) = (Vec::new(), 0);
        while taken < self.bounds.batch_weight
            && let Some((job, weight)) = queue.jobs.pop_front()
        {
            batch.push(job);
            taken += weight;
        }
        queue.weight -= taken;
        queue.last_start = Instant::now();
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
}
