//! Hot keys: which subjects are read so often, over all origins and edges, that they get special care.

mod sketch;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::sketch::{Sketch, largest};
use crate::config::HotConfig;
use crate::live::{Exchange, HotBoard, Pin};
use crate::support::hash::HashMap;
use crate::support::{StoreResult, clock, unique_token};

const TICK: Duration = Duration::from_millis(50);
/// While a key may be on its way to promotion, the origins swap their rates this often, and for this long.
const QUICK_TICK: Duration = Duration::from_millis(10);
const HURRY: Duration = Duration::from_millis(100);
/// It may be if its rate has just doubled, to this share of the threshold.
const RISING_SHARE: u64 = 8;
const LISTING_TICKS: usize = 20;
const WINDOW: Duration = Duration::from_millis(200);
/// Edges report their hits in lumps, a second or two apart.
const EDGE_WINDOW: Duration = Duration::from_secs(2);
/// For promoted keys, for pins and for one origin's report.
const MOST_KEYS: usize = 256;
/// An origin reports a key from this share of the threshold, so one that is spread over this many is still found.
const MOST_ORIGINS: u64 = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Hot {
    /// Reads a second, over all origins and edges.
    pub rate: u64,
    pub pin: Option<Pin>,
}

impl Hot {
    /// One for each 70,000 reads a second, half again as many for headroom, and at least two.
    pub fn copies_wanted(&self) -> usize {
        let rate = self.rate.max(self.pin.map_or(0, |pin| pin.expected_rate));
        (rate.saturating_mul(3).div_ceil(140_000) as usize).max(2)
    }

    /// At most one on each primary, and none where there is only one.
    pub fn copies_on(&self, primaries: usize) -> usize {
        if primaries > 1 { primaries.min(self.copies_wanted()) } else { 0 }
    }
}

pub struct HotKeys {
    board: Arc<dyn HotBoard>,
    config: HotConfig,
    own_reads: Sketch,
    edge_reads: Sketch,
    promoted: ArcSwap<HashMap<Subject, Hot>>,
    /// A key with more reads than this in one tick is rising.
    rising_reads: u64,
    /// Ends a tick early, once a key is rising.
    rising: Notify,
}

impl HotKeys {
    pub fn new(board: Arc<dyn HotBoard>, config: HotConfig) -> Arc<Self> {
        Arc::new(Self {
            board,
            rising_reads: u64::from(config.threshold.get()) * WINDOW.as_millis() as u64 / (1_000 * RISING_SHARE),
            config,
            own_reads: Sketch::new(WINDOW),
            edge_reads: Sketch::new(EDGE_WINDOW),
            promoted: ArcSwap::default(),
            rising: Notify::new(),
        })
    }

    pub fn record(&self, subjects: &[Subject]) {
        self.own_reads.add_and_tell(subjects.iter().map(|subject| (subject, 1)), |subject, reads| {
            if reads == self.rising_reads + 1 && !self.promoted.load().contains_key(subject) {
                self.rising.notify_one();
            }
        });
    }

    pub fn record_edge_hits(&self, subject: &Subject, hits: u32) {
        self.edge_reads.add([(subject, hits.into())].into_iter());
    }

    pub fn promoted(&self) -> Arc<HashMap<Subject, Hot>> {
        self.promoted.load_full()
    }

    pub async fn pin(&self, subject: &Subject, pin: Pin) -> Result<(), Problem> {
        if !self.board.pin(subject, pin, MOST_KEYS).await? {
            return Err(Problem::new(409, format!("at most {MOST_KEYS} keys can be pinned")));
        }
        self.until_listed(subject, true).await;
        Ok(())
    }

    pub async fn unpin(&self, subject: &Subject) -> StoreResult<()> {
        self.board.unpin(subject).await?;
        self.until_listed(subject, false).await;
        Ok(())
    }

    /// How many copies a promoted key has.
    pub fn copies_of(&self, subject: &Subject, hot: &Hot) -> usize {
        hot.copies_on(self.board.copy_lanes(self.board.lanes().home_of(subject)).len())
    }

    /// Whether a key wants more copies than Redis has primaries.
    pub fn is_short_of_copies(&self, hot: &Hot) -> bool {
        self.board.is_shared() && hot.copies_wanted() > self.board.primaries().len().max(2)
    }

    /// A change comes back with the next exchange. Waiting for that lets an operator's next look at the list show it.
    async fn until_listed(&self, subject: &Subject, is_pinned: bool) {
        for _ in 0..LISTING_TICKS {
            if self.promoted().get(subject).is_some_and(|hot| hot.pin.is_some()) == is_pinned {
                return;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Calls `refresh` with the promoted keys, often enough to fetch each before it runs out.
    pub async fn keep_warm(self: Arc<Self>, refresh: impl Fn(&[Subject])) {
        loop {
            tokio::time::sleep(TICK).await;
            refresh(&self.promoted().keys().cloned().collect::<Vec<_>>());
        }
    }

    pub async fn run(self: Arc<Self>) {
        let (origin, threshold) = (unique_token(), u64::from(self.config.threshold.get()));
        let (mut last_tick, mut exchange) = (Instant::now(), Exchange::default());
        // When this origin last saw cause to keep each key, which stands in for the exchange while Redis is away.
        let mut kept = HashMap::<Subject, Instant>::default();
        let (mut to_extend, mut last_rates, mut hurry_until) = (Vec::new(), HashMap::default(), last_tick);
        loop {
            tokio::time::sleep(QUICK_TICK).await;
            if last_tick >= hurry_until {
                _ = tokio::time::timeout(TICK - QUICK_TICK, self.rising.notified()).await;
            }
            let own = self.own_rates(std::mem::replace(&mut last_tick, Instant::now()).elapsed(), threshold);
            exchange = match self.board.exchange(&origin, &own, &to_extend, self.config.cool_down, MOST_KEYS).await {
                Ok(exchange) => exchange,
                Err(_) => Exchange { pins: exchange.pins, ..Exchange::default() },
            };
            let mut rates = HashMap::<Subject, u64>::default();
            own.into_iter()
                .chain(exchange.rates.drain(..))
                .for_each(|(subject, rate)| *rates.entry(subject).or_default() += rate);

            // A key stays while it has half the threshold, and for the cool-down after that, so it does not flap.
            let is_hot = |subject: &Subject| kept.contains_key(subject) || exchange.promoted.contains(subject);
            let is_rising = |(subject, rate): (&Subject, &u64)| {
                rate * RISING_SHARE >= threshold
                    && rate / 2 >= *last_rates.get(subject).unwrap_or(&0)
                    && !is_hot(subject)
            };
            if rates.iter().any(is_rising) {
                hurry_until = last_tick + HURRY;
            }
            let deserving = rates
                .iter()
                .filter(|(subject, rate)| **rate >= threshold || (**rate * 2 >= threshold && is_hot(subject)));
            let deserving = largest(deserving.map(|(subject, rate)| (subject.clone(), *rate)).collect(), MOST_KEYS);
            to_extend = deserving.into_iter().map(|(subject, _)| subject).collect();
            kept.retain(|_, since| since.elapsed() < self.config.cool_down);
            for subject in &to_extend {
                if kept.len() < MOST_KEYS || kept.contains_key(subject) {
                    kept.insert(subject.clone(), last_tick);
                }
            }

            let unpinned = kept.keys().chain(&exchange.promoted).map(|subject| (subject, None));
            let pins = exchange.pins.iter().filter(|(_, pin)| pin.until_ms.is_none_or(|until| until > clock::now_ms()));
            let all = unpinned.chain(pins.map(|(subject, pin)| (subject, Some(*pin))));
            self.publish(
                all.map(|(subject, pin)| {
                    (subject.clone(), Hot { rate: rates.get(subject).copied().unwrap_or(0), pin })
                })
                .collect(),
            );
            last_rates = rates;
        }
    }

    fn own_rates(&self, period: Duration, threshold: u64) -> Vec<(Subject, u64)> {
        let mut rates = HashMap::default();
        self.own_reads.advance(period, &mut rates);
        self.edge_reads.advance(period, &mut rates);
        let rates = rates.into_iter().map(|(subject, rate)| (subject, rate.round() as u64));
        largest(rates.filter(|(_, rate)| rate * MOST_ORIGINS >= threshold).collect(), MOST_KEYS)
    }

    fn publish(&self, promoted: HashMap<Subject, Hot>) {
        let before = self.promoted.load();
        for (Subject { ns, id }, hot) in promoted.iter().filter(|(subject, _)| !before.contains_key(*subject)) {
            tracing::info!(%ns, %id, hot.rate, "promoted a hot key");
            if self.is_short_of_copies(hot) {
                let primaries = self.board.primaries().len();
                tracing::warn!(%ns, %id, wanted = hot.copies_wanted(), primaries, "a hot key wants more replicas than Redis has primaries");
            }
        }
        self.promoted.store(Arc::new(promoted));
    }
}

#[cfg(test)]
mod tests {
    use seawall_shared::lanes::Lanes;

    use super::*;
    use crate::live::NoLiveTier;

    #[tokio::test(start_paused = true)]
    async fn a_key_that_turns_hot_does_not_wait_for_the_next_tick() {
        let hot = HotKeys::new(Arc::new(NoLiveTier::new(Lanes::default())), HotConfig::default());
        let post = Subject::parse("posts", "a").unwrap();
        tokio::spawn(hot.clone().run());
        tokio::time::sleep(TICK + QUICK_TICK + QUICK_TICK / 2).await;
        hot.record(&vec![post.clone(); 300]);
        tokio::time::sleep(QUICK_TICK).await;
        assert!(hot.promoted().contains_key(&post));
    }

    #[test]
    fn copies_follow_the_rate() {
        assert_eq!([0, 93_333, 93_334, 1_400_000].map(|rate| Hot { rate, pin: None }.copies_wanted()), [2, 2, 3, 30]);
    }
}
