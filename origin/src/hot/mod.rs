//! Hot keys: which subjects are read so often, over all origins and edges, that they get special care.

mod replicas;
pub mod sample;
mod sketch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use seawall_shared::ids::Subject;
use seawall_shared::keys::{Lane, LaneKey};
use seawall_shared::problem::Problem;

pub use self::replicas::{Replicas, Vacancies};
use self::sketch::{Sketch, largest};
use crate::config::HotConfig;
use crate::stores::redis::{Call, Redis, script};
use crate::stores::{StoreResult, format};
use crate::support::{clock, unique_token};

script!(EXCHANGE, "allow-oom", "../stores/redis/time.lua", "exchange.lua");
script!(PIN, "allow-oom", "pin.lua");

/// Where the origins meet.
const LANE: Lane = 0;
const TICK: Duration = Duration::from_millis(50);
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

#[derive(Clone, Copy, Debug)]
pub struct Pin {
    pub expected_rate: u64,
    pub until_ms: Option<u64>,
}

impl Hot {
    /// One for each 70,000 reads a second, half again as many for headroom, and at least two.
    pub fn replicas_wanted(&self) -> usize {
        let rate = self.rate.max(self.pin.map_or(0, |pin| pin.expected_rate));
        (rate.saturating_mul(3).div_ceil(140_000) as usize).max(2)
    }
}

pub struct HotKeys {
    redis: Arc<Redis>,
    config: HotConfig,
    own_reads: Sketch,
    edge_reads: Sketch,
    promoted: ArcSwap<HashMap<Subject, Hot>>,
}

/// What the origins have told each other.
#[derive(Default)]
struct Meeting {
    rates: Vec<(Subject, u64)>,
    promoted: Vec<Subject>,
    pins: Vec<(Subject, Pin)>,
}

impl HotKeys {
    pub fn new(redis: Arc<Redis>, config: HotConfig) -> Arc<Self> {
        Arc::new(Self {
            redis,
            config,
            own_reads: Sketch::new(WINDOW),
            edge_reads: Sketch::new(EDGE_WINDOW),
            promoted: ArcSwap::default(),
        })
    }

    pub fn record(&self, subjects: &[Subject]) {
        self.own_reads.add(subjects.iter().map(|subject| (subject, 1)));
    }

    pub fn record_edge_hits(&self, subject: &Subject, hits: u32) {
        self.edge_reads.add([(subject, hits.into())].into_iter());
    }

    pub fn promoted(&self) -> Arc<HashMap<Subject, Hot>> {
        self.promoted.load_full()
    }

    pub async fn pin(&self, subject: &Subject, pin: Pin) -> Result<(), Problem> {
        let value = format!("{} {}", pin.until_ms.unwrap_or(0), pin.expected_rate);
        let call =
            PIN.call(LANE, &[self.key(LaneKey::HotPins)]).arg(format::subject_name(subject)).arg(value).arg(MOST_KEYS);
        match self.redis.run_replicated(vec![call]).await.pop().transpose()? {
            Some((true, _)) => self.until_listed(subject, true).await,
            _ => return Err(Problem::new(409, format!("at most {MOST_KEYS} keys can be pinned"))),
        }
        Ok(())
    }

    pub async fn unpin(&self, subject: &Subject) -> StoreResult<()> {
        let call = Call::new(LANE, "HDEL").arg(self.key(LaneKey::HotPins)).arg(format::subject_name(subject));
        self.redis.run_replicated::<()>(vec![call]).await.pop().transpose()?;
        self.until_listed(subject, false).await;
        Ok(())
    }

    /// A change comes back with the next meeting. Waiting for that lets an operator's next look at the list show it.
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
        let (mut last_tick, mut meeting) = (Instant::now(), Meeting::default());
        // When this origin last saw cause to keep each key, which stands in for the meeting while Redis is away.
        let mut kept = HashMap::<Subject, Instant>::default();
        let mut to_extend = Vec::new();
        loop {
            tokio::time::sleep(TICK).await;
            let own = self.own_rates(std::mem::replace(&mut last_tick, Instant::now()).elapsed(), threshold);
            meeting = match self.meet(&origin, &own, &to_extend).await {
                Ok(meeting) => meeting,
                Err(_) => Meeting { pins: meeting.pins, ..Meeting::default() },
            };
            let mut rates = HashMap::<Subject, u64>::default();
            own.into_iter()
                .chain(meeting.rates.drain(..))
                .for_each(|(subject, rate)| *rates.entry(subject).or_default() += rate);

            // A key stays while it has half the threshold, and for the cool-down after that, so it does not flap.
            let is_hot = |subject: &Subject| kept.contains_key(subject) || meeting.promoted.contains(subject);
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

            let unpinned = kept.keys().chain(&meeting.promoted).map(|subject| (subject, None));
            let pins = meeting.pins.iter().filter(|(_, pin)| pin.until_ms.is_none_or(|until| until > clock::now_ms()));
            let all = unpinned.chain(pins.map(|(subject, pin)| (subject, Some(*pin))));
            self.publish(
                all.map(|(subject, pin)| {
                    (subject.clone(), Hot { rate: rates.get(subject).copied().unwrap_or(0), pin })
                })
                .collect(),
            );
        }
    }

    fn own_rates(&self, slice: Duration, threshold: u64) -> Vec<(Subject, u64)> {
        let mut rates = HashMap::default();
        self.own_reads.advance(slice, &mut rates);
        self.edge_reads.advance(slice, &mut rates);
        let rates = rates.into_iter().map(|(subject, rate)| (subject, rate.round() as u64));
        largest(rates.filter(|(_, rate)| rate * MOST_ORIGINS >= threshold).collect(), MOST_KEYS)
    }

    async fn meet(&self, origin: &str, rates: &[(Subject, u64)], to_extend: &[Subject]) -> StoreResult<Meeting> {
        let keys = [LaneKey::HotReports, LaneKey::HotKeys, LaneKey::HotPins].map(|kind| self.key(kind));
        let report = if rates.is_empty() { Vec::new() } else { format::encode(&rates) };
        let call =
            EXCHANGE.call(LANE, &keys).arg(origin).arg(report).arg(clock::millis(self.config.cool_down)).arg(MOST_KEYS);
        let call = to_extend.iter().map(format::subject_name).fold(call, Call::arg);
        let (reports, promoted, pins): (Vec<Vec<u8>>, Vec<String>, Vec<[String; 3]>) = self.redis.run_one(call).await?;
        let pin = |[name, until_ms, rate]: [String; 3]| {
            let pin =
                Pin { expected_rate: rate.parse().ok()?, until_ms: until_ms.parse().ok().filter(|until| *until > 0) };
            Some((format::named_subject(&name).ok()?, pin))
        };
        Ok(Meeting {
            rates: reports.iter().flat_map(|report| format::decode::<Vec<_>>(report).unwrap_or_default()).collect(),
            promoted: promoted.iter().flat_map(|name| format::named_subject(name)).collect(),
            pins: pins.into_iter().filter_map(pin).collect(),
        })
    }

    fn publish(&self, promoted: HashMap<Subject, Hot>) {
        let (before, primaries) = (self.promoted.load(), self.redis.topology().primaries.len());
        for (Subject { ns, id }, hot) in promoted.iter().filter(|(subject, _)| !before.contains_key(*subject)) {
            tracing::info!(%ns, %id, hot.rate, "promoted a hot key");
            if hot.replicas_wanted() > primaries.max(2) {
                tracing::warn!(%ns, %id, wanted = hot.replicas_wanted(), primaries, "a hot key wants more replicas than Redis has primaries");
            }
        }
        self.promoted.store(Arc::new(promoted));
    }

    fn key(&self, kind: LaneKey) -> String {
        self.redis.keys.of_lane(kind, LANE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_follow_the_rate() {
        assert_eq!([0, 93_333, 93_334, 1_400_000].map(|rate| Hot { rate, pin: None }.replicas_wanted()), [2, 2, 3, 30]);
    }
}
