//! Group commit: work that arrives while a batch is under way becomes the next batch. Nothing waits to be joined, so
//! a lone job starts at once and batches grow with the load.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A batch that has run twice as long as the last one is waiting on something slow, and others may pass it. On a busy
/// machine all are slow, and more of them side by side would only be smaller and dearer.
const LEAST_STALL: Duration = Duration::from_millis(25);
/// For [`Bounds::most_stall`], where batches do not wait for each other.
pub const MOST_STALL: Duration = Duration::from_millis(150);
/// For [`Bounds::overdue_after`]: early enough that a job which does start can end before its caller gives up.
pub const OVERDUE_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Bounds {
    /// A batch closes once it weighs this much.
    pub batch_weight: usize,
    pub queue_weight: usize,
    pub batches_at_once: usize,
    /// A batch that has run this long may be passed, however long the last one took.
    pub most_stall: Duration,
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
    running_weight: usize,
    /// The time that a unit of weight added to the wait, in the last full batch.
    pace: Duration,
    /// When each batch that is under way began, in that order.
    starts: Vec<Instant>,
    stalled_after: Duration,
}

impl<Job> Queue<Job> {
    /// Notes the start of another batch, if there should be one now. Otherwise the jobs wait for one that is under way.
    fn start_batch(&mut self, bounds: &Bounds) -> Option<Instant> {
        let is_worth_it = self.weight >= bounds.batch_weight
            || self.starts.last().is_none_or(|youngest| youngest.elapsed() >= self.stalled_after);
        let now =
            (is_worth_it && !self.jobs.is_empty() && self.starts.len() < bounds.batches_at_once).then(Instant::now);
        self.starts.extend(now);
        now
    }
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
        let queue = Queue {
            jobs: VecDeque::new(),
            weight: 0,
            running_weight: 0,
            pace: Duration::ZERO,
            starts: Vec::new(),
            stalled_after: LEAST_STALL,
        };
        Arc::new(Self { bounds, queue: Mutex::new(queue), run: Box::new(move |jobs| run(jobs).boxed()) })
    }

    pub fn is_full(&self) -> bool {
        self.queue.lock().weight >= self.bounds.queue_weight
    }

    /// The weight that is waiting or under way.
    pub fn load(&self) -> usize {
        let queue = self.queue.lock();
        queue.weight + queue.running_weight
    }

    /// Whether a job that comes after `coming` more weight is likely to be refused, or to get near being overdue.
    pub fn is_crowded(&self, coming: usize) -> bool {
        let (Bounds { batch_weight, queue_weight, overdue_after, .. }, queue) = (self.bounds, self.queue.lock());
        let ahead = queue.weight + coming;
        ahead >= queue_weight || (ahead >= batch_weight && queue.pace * ahead as u32 > overdue_after / 2)
    }

    /// Gives the job back if the queue is full.
    pub fn push(self: &Arc<Self>, job: Job, weight: usize) -> Result<(), Job> {
        let mut queue = self.queue.lock();
        if queue.weight >= self.bounds.queue_weight {
            return Err(job);
        }
        queue.jobs.push_back(Waiting { job, weight, since: Instant::now() });
        queue.weight += weight;
        self.add_runner(&mut queue);
        Ok(())
    }

    fn add_runner(self: &Arc<Self>, queue: &mut Queue<Job>) {
        if let Some(start) = queue.start_batch(&self.bounds) {
            super::tasks::spawn(self.clone().drain(start));
        }
    }

    /// Lets the jobs behind a stalled batch pass it, also when no further job comes.
    async fn watch_for_stall(self: &Arc<Self>) -> Infallible {
        loop {
            let patience = self.queue.lock().stalled_after;
            tokio::time::sleep(patience).await;
            self.add_runner(&mut self.queue.lock());
        }
    }

    async fn drain(self: Arc<Self>, first_start: Instant) {
        let mut next_start = Some(first_start);
        while let Some(start) = next_start {
            // Requests that are ready to run get to join first.
            tokio::task::yield_now().await;
            let (batch, weight) = self.next_batch();
            let is_empty = batch.is_empty();
            if !is_empty {
                // A panic drops the batch, which fails its callers; the queue must outlive it.
                tokio::select! {
                    biased;
                    _ = AssertUnwindSafe((self.run)(batch)).catch_unwind() => {}
                    never = self.watch_for_stall() => match never {},
                }
            }
            let mut queue = self.queue.lock();
            if weight >= self.bounds.batch_weight {
                queue.pace = start.elapsed() / queue.running_weight as u32;
            }
            if !is_empty {
                queue.stalled_after = (2 * start.elapsed()).clamp(LEAST_STALL, self.bounds.most_stall);
            }
            queue.running_weight -= weight;
            queue.starts.extract_if(.., |each| *each == start).next();
            next_start = queue.start_batch(&self.bounds);
        }
    }

    fn next_batch(&self) -> (Vec<Job>, usize) {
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
        queue.running_weight += taken;
        (batch, taken)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{Semaphore, mpsc};

    use super::*;

    const BOUNDS: Bounds = Bounds {
        batch_weight: 3,
        queue_weight: 4,
        batches_at_once: 1,
        most_stall: MOST_STALL,
        overdue_after: Duration::from_secs(5),
    };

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
        assert_eq!(batcher.load(), 5);
        gate.add_permits(1);
        assert_eq!(batches.recv().await.unwrap(), [1, 2, 3]);
        assert_eq!(batches.recv().await.unwrap(), [4]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_is_passed_only_once_it_is_slower_than_the_last() {
        let (started, mut batches) = mpsc::unbounded_channel();
        let began = Instant::now();
        let batcher = Batcher::new(Bounds { batches_at_once: 2, ..BOUNDS }, move |jobs: Vec<u64>| {
            let work = tokio::time::sleep(Duration::from_millis(jobs[0]));
            started.send((began.elapsed().as_millis(), jobs)).unwrap();
            work
        });
        for (job_ms, pause_ms) in [(50, 60), (1_000, 60), (1, 20), (2, 0)] {
            batcher.push(job_ms, 1).unwrap();
            tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        }
        for batch in [(0, vec![50]), (60, vec![1_000]), (160, vec![1, 2])] {
            assert_eq!(batches.recv().await.unwrap(), batch);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn batches_go_one_at_a_time_again_after_a_stall() {
        let (started, mut batches) = mpsc::unbounded_channel();
        let running = Arc::new(());
        let batcher = Batcher::new(Bounds { batch_weight: 99, queue_weight: 99, batches_at_once: 4, ..BOUNDS }, {
            move |jobs: Vec<u64>| {
                started.send(Arc::strong_count(&running)).unwrap();
                let running = running.clone();
                tokio::time::sleep(Duration::from_millis(jobs[0])).map(|()| drop(running))
            }
        });
        for job_ms in [200].into_iter().chain([20; 100]) {
            batcher.push(job_ms, 1).unwrap();
            tokio::time::sleep(Duration::from_millis(7)).await;
        }
        let at_once = Vec::from_iter(std::iter::from_fn(|| batches.try_recv().ok()));
        assert_eq!((&at_once[..3], &at_once[15..20]), (&[1, 2, 2][..], &[1; 5][..]));
    }

    /// Holds jobs numbered from 0, the overdue ones first.
    fn waiting(overdue: u8, fresh: u8) -> Arc<Batcher<u8>> {
        let batcher = Batcher::new(Bounds { queue_weight: 100, ..BOUNDS }, |_: Vec<u8>| async {});
        let since = |job| match job < overdue {
            true => Instant::now() - BOUNDS.overdue_after,
            false => Instant::now() + Duration::from_secs(60),
        };
        let jobs: VecDeque<_> = (0..overdue + fresh).map(|job| Waiting { job, weight: 1, since: since(job) }).collect();
        let mut queue = batcher.queue.lock();
        queue.weight = jobs.len();
        queue.jobs = jobs;
        drop(queue);
        batcher
    }

    #[test]
    fn overdue_jobs_make_way_only_while_a_full_batch_is_left() {
        assert_eq!(waiting(4, 5).next_batch().0, [4, 5, 6]);
        assert_eq!(waiting(4, 1).next_batch().0, [2, 3, 4]);
        assert_eq!(waiting(2, 0).next_batch().0, [0, 1]);
    }

    #[test]
    fn a_queue_is_crowded_by_what_is_coming_and_by_its_pace() {
        let is_crowded = |(jobs, coming, pace_ms)| {
            let batcher = waiting(0, jobs);
            batcher.queue.lock().pace = Duration::from_millis(pace_ms);
            batcher.is_crowded(coming)
        };
        assert_eq!([(60, 39, 0), (60, 40, 0)].map(is_crowded), [false, true]);
        assert_eq!([(20, 5, 100), (20, 6, 100)].map(is_crowded), [false, true]);
        // Only a full batch can show that the pace has improved, so one is always let in.
        assert_eq!([(2, 0, 60_000), (3, 0, 60_000)].map(is_crowded), [false, true]);
    }
}
