//! Copies of a hot key on other primaries, which are read at random so that no one node takes its load.
//!
//! No lease can fence a key in another slot. So a replica is filled only from the main key, and dies a fixed time
//! after it was found empty, by its own node's clock. However late a fill arrives, it cannot live longer.

use std::sync::Arc;

use seawall_shared::freshness::Freshness;
use seawall_shared::ids::Subject;
use seawall_shared::keys::{Lane, SubjectKey};
use tokio::time::Instant;

use super::{Hot, HotKeys};
use crate::cache::{Fetched, Source, Ticket};
use crate::stores::redis::{Call, Redis, Topology, script};

script!(READ, "no-writes", "../stores/redis/time.lua", "replica.lua");

pub struct Replicas {
    redis: Arc<Redis>,
    hot: Arc<HotKeys>,
    kind: SubjectKey,
    rule: Freshness,
}

/// Replicas that were found empty before their main keys were read.
#[derive(Default)]
pub struct Vacancies(Vec<Vacancy>);

struct Vacancy {
    subject: Subject,
    lane: Lane,
    key: String,
    dies_at_ms: u64,
}

impl Vacancies {
    /// The call that copies this value, read from the main key, into its subject's vacancy.
    pub fn filled(&self, subject: &Subject, value: &[u8]) -> Option<Call> {
        let Vacancy { lane, key, dies_at_ms, .. } = self.0.iter().find(|vacancy| vacancy.subject == *subject)?;
        Some(Call::new(*lane, "SET").arg(key).arg(value).arg("PXAT").arg(dies_at_ms))
    }
}

impl Replicas {
    pub fn new(redis: Arc<Redis>, hot: Arc<HotKeys>, kind: SubjectKey, rule: Freshness) -> Self {
        Self { redis, hot, kind, rule }
    }

    /// How many replicas a key has: one on each primary, at most.
    pub fn count(redis: &Redis, hot: &Hot) -> usize {
        match homes(&redis.topology()).len() {
            0 | 1 => 0,
            primaries => primaries.min(hot.replicas_wanted()),
        }
    }

    /// Completes the tickets that a replica can answer, and returns the rest.
    pub async fn serve<V>(
        &self,
        tickets: Vec<Ticket<V>>,
        decode: impl Fn(&[u8]) -> Option<V>,
    ) -> (Vec<Ticket<V>>, Vacancies)
    where
        V: Clone + Send + Sync + 'static,
    {
        let promoted = self.hot.promoted();
        let (mut rest, mut asked, mut vacancies) =
            (Vec::with_capacity(tickets.len()), Vec::new(), Vacancies::default());
        for ticket in tickets {
            match promoted.get(&ticket.subject).and_then(|hot| self.choose(&ticket.subject, hot)) {
                Some(lane) => asked.push((self.redis.keys.of_subject(self.kind, lane, &ticket.subject), lane, ticket)),
                None => rest.push(ticket),
            }
        }
        let asked_at = Instant::now();
        let calls = asked.iter().map(|(key, lane, _)| READ.call(*lane, std::slice::from_ref(key))).collect();
        for (reply, (key, lane, ticket)) in self.redis.run::<(Vec<u8>, u64)>(calls).await.into_iter().zip(asked) {
            let Freshness { redis_lag_ms, replica_life_ms, .. } = self.rule;
            match reply {
                Ok((value, now_ms)) if value.is_empty() => {
                    vacancies.0.push(Vacancy {
                        subject: ticket.subject.clone(),
                        lane,
                        key,
                        dies_at_ms: now_ms + replica_life_ms,
                    });
                    rest.push(ticket);
                }
                Ok((value, left_ms)) if let Some(value) = decode(&value) => {
                    let age_ms = redis_lag_ms + replica_life_ms.saturating_sub(left_ms);
                    ticket.complete(Ok(Fetched::new(value, Source::Redis, asked_at, age_ms)));
                }
                _ => rest.push(ticket),
            }
        }
        (rest, vacancies)
    }

    pub async fn fill(&self, copies: Vec<Call>) {
        self.redis.run::<()>(copies).await;
    }

    /// Removes every replica that could exist, whatever this origin believes is hot: others may believe otherwise.
    pub async fn remove(&self, subjects: &[Subject]) {
        let lanes = homes(&self.redis.topology());
        let calls = lanes.iter().flat_map(|(_, lane)| {
            subjects
                .iter()
                .map(|subject| Call::new(*lane, "UNLINK").arg(self.redis.keys.of_subject(self.kind, *lane, subject)))
        });
        self.redis.run::<()>(calls.collect()).await;
    }

    /// `None` for the main key. Replicas go to the primaries after the main key's own, and to that one last; until
    /// it has one, the main key takes its share of the reads.
    fn choose(&self, subject: &Subject, hot: &Hot) -> Option<Lane> {
        let topology = self.redis.topology();
        let (homes, main) = (homes(&topology), topology.owner_index(self.redis.keys.home_of(subject))?);
        let first = homes.iter().position(|(primary, _)| *primary == main).filter(|_| homes.len() > 1)?;
        let replicas = hot.replicas_wanted().min(homes.len());
        let step = fastrand::usize(..homes.len().min(replicas + 1));
        (step > 0 || replicas == homes.len()).then(|| homes[(first + step) % homes.len()].1)
    }
}

/// Each primary that holds a lane, with the lane in which it keeps replicas.
fn homes(topology: &Topology) -> Vec<(usize, Lane)> {
    (0..topology.primaries.len()).filter_map(|primary| Some((primary, topology.lanes_of(primary).next()?))).collect()
}
