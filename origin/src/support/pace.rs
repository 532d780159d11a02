//! Works through a batch in parts, so that a store that is slow gets small ones, and one item that it keeps refusing
//! holds no other back.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use seawall_shared::ids::Subject;
use tokio::time::Instant;

use super::hash::HashMap;
use super::{StoreError, StoreResult};

/// How long a part should take. It holds its locks for that long, and others wait a few times as long for a lock.
const AIM: Duration = Duration::from_millis(500);
const PIECES: usize = 8;
/// More failures in a row than one bad item explains.
const FAILURES_IN_A_ROW: usize = 2 * PIECES;
/// An item is given up when it has failed this often by itself. That outlasts the locks of a frozen origin.
const TRIES_ALONE: u8 = 3;
const RETRY_EVERY: Duration = Duration::from_secs(2);

/// How much a part may weigh, by how long the last ones took.
pub struct Pace {
    limit: AtomicUsize,
    least: usize,
    most: usize,
}

impl Pace {
    pub fn new(least: usize, first: usize, most: usize) -> Self {
        Self { limit: first.into(), least, most }
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Returns the items that keep failing alone. After an error, any of the items may have been done.
    pub async fn work_through<'a, T, F: Future<Output = StoreResult<()>>>(
        &self,
        mut items: &'a [T],
        weight_of: impl Fn(&T) -> usize,
        attempt: impl Fn(&'a [T]) -> F,
    ) -> StoreResult<Vec<&'a T>> {
        let (mut again, mut given_up) = (VecDeque::new(), Vec::new());
        let (mut failures, mut has_any_passed) = (0, false);
        loop {
            let (limit, mut weight) = (self.limit(), 0);
            let fits = |item: &&T| {
                let has_room = weight < limit;
                weight += weight_of(item);
                has_room
            };
            let size = items.iter().take_while(fits).count();
            let (part, tries) = match items.split_off(..size).filter(|part| !part.is_empty()) {
                Some(part) => (part, 0),
                None if let Some(failed) = again.pop_front() => failed,
                None => return Ok(given_up),
            };
            let started_at = Instant::now();
            let result = attempt(part).await;
            if matches!(result, Ok(()) | Err(StoreError::TimedOut(_))) {
                self.learn(part.iter().map(&weight_of).sum(), started_at.elapsed(), result.is_ok());
            }
            let Err(error) = result else {
                (failures, has_any_passed) = (0, true);
                continue;
            };
            failures += 1;
            match part {
                _ if !error.may_be_of_rows() || (failures > PIECES && !has_any_passed) => return Err(error),
                _ if failures > FAILURES_IN_A_ROW => given_up.extend(part),
                [item] if tries + 1 == TRIES_ALONE => given_up.push(item),
                [_] => {
                    if again.is_empty() {
                        tokio::time::sleep_until(started_at + RETRY_EVERY).await;
                    }
                    again.push_back((part, tries + 1));
                }
                _ => again.extend(part.chunks(part.len().div_ceil(PIECES)).map(|piece| (piece, 0))),
            }
        }
    }

    fn learn(&self, weight: usize, took: Duration, has_ended: bool) {
        let (limit, fitting) = (self.limit(), (weight as f64 * AIM.div_duration_f64(took)) as usize);
        // A light part is mostly fixed costs, and says little about a heavy one.
        if weight * 4 >= limit || !has_ended || took > 2 * AIM {
            self.limit.store(fitting.min(2 * limit).clamp(self.least, self.most), Relaxed);
        }
    }
}

/// The subjects that were given up lately. They are kept out of batches, which they would only make fail.
#[derive(Default)]
pub struct Failing(Mutex<HashMap<Subject, Instant>>);

impl Failing {
    const REMEMBERED_FOR: Duration = Duration::from_secs(30);

    pub fn contains(&self, subject: &Subject) -> bool {
        self.0.lock().get(subject).is_some_and(|since| since.elapsed() < Self::REMEMBERED_FOR)
    }

    pub fn insert(&self, subject: &Subject) {
        let mut subjects = self.0.lock();
        subjects.retain(|_, since| since.elapsed() < Self::REMEMBERED_FOR);
        subjects.insert(subject.clone(), Instant::now());
    }

    pub fn remove(&self, subject: &Subject) {
        self.0.lock().remove(subject);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// A store that takes some milliseconds for each item, and refuses every part that has a bad one.
    async fn run(
        pace: &Pace,
        count: u32,
        ms_each: u32,
        is_bad: fn(&u32) -> bool,
    ) -> (StoreResult<Vec<u32>>, Vec<u32>, usize) {
        let (items, parts) = (Vec::from_iter(0..count), RefCell::new(Vec::new()));
        let attempt = async |part: &[u32]| {
            tokio::time::sleep(Duration::from_millis((ms_each * part.len() as u32).into())).await;
            let is_refused = part.iter().any(is_bad);
            parts.borrow_mut().push(if is_refused { Vec::new() } else { part.to_vec() });
            if is_refused { Err(StoreError::Refused("MySQL", String::new())) } else { Ok(()) }
        };
        let given_up =
            pace.work_through(&items, |_| 1, &attempt).await.map(|items| items.into_iter().copied().collect());
        let mut done = parts.borrow().concat();
        done.sort_unstable();
        (given_up, done, parts.take().len())
    }

    #[tokio::test(start_paused = true)]
    async fn parts_follow_the_speed_of_the_store() {
        let pace = Pace::new(8, 400, 4_000);
        assert_eq!(run(&pace, 2_000, 10, |_| false).await.1, Vec::from_iter(0..2_000));
        assert!((45..=50).contains(&pace.limit()), "{}", pace.limit());
        run(&pace, 20_000, 0, |_| false).await.0.unwrap();
        assert_eq!(pace.limit(), 4_000);
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_items_that_fail_alone_are_given_up() {
        let (given_up, done, attempts) = run(&Pace::new(8, 512, 512), 512, 0, |item| [7, 300].contains(item)).await;
        assert_eq!(given_up.unwrap(), [7, 300]);
        assert_eq!(done, Vec::from_iter((0..512).filter(|item| ![7, 300].contains(item))));
        assert!(attempts <= 45, "{attempts}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_that_refuses_everything_is_not_searched() {
        let (given_up, _, attempts) = run(&Pace::new(8, 512, 512), 512, 0, |_| true).await;
        assert!(given_up.is_err());
        assert_eq!(attempts, PIECES + 1);
    }
}
