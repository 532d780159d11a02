//! Copies of a hot key on other primaries, which are read at random so that no one node takes its load.
//!
//! No lease can fence a key in another lane. So a copy is filled only from the main key, and dies a fixed time
//! after it was found empty, by its own node's clock. However late a fill arrives, it cannot live longer.

use std::sync::Arc;

use seawall_shared::freshness::Freshness;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use tokio::time::Instant;

use super::{Cached, Fetched, PendingFetch, Source};
use crate::hot::{Hot, HotKeys};
use crate::live::{CopyKind, CopyRead, HotBoard, Vacancy};

pub struct Copies {
    pub board: Arc<dyn HotBoard>,
    pub hot: Arc<HotKeys>,
    pub kind: CopyKind,
    pub rule: Freshness,
}

/// Copies that were found empty before their main keys were read.
#[derive(Default)]
pub struct Vacancies(Vec<Vacancy>);

impl Vacancies {
    /// A subject's vacancy, with the value that was read from its main key.
    pub fn filled(&self, subject: &Subject, value: &[u8]) -> Option<(Vacancy, Vec<u8>)> {
        Some((self.0.iter().find(|vacancy| vacancy.subject == *subject)?.clone(), value.to_vec()))
    }
}

impl Copies {
    /// Completes the fetches that a copy can answer, and returns the rest.
    pub async fn serve<V: Cached>(
        &self,
        fetches: Vec<PendingFetch<V>>,
        decode: impl Fn(&[u8]) -> Option<V>,
    ) -> (Vec<PendingFetch<V>>, Vacancies) {
        let promoted = self.hot.promoted();
        let (mut rest, mut asked, mut vacancies) =
            (Vec::with_capacity(fetches.len()), Vec::new(), Vacancies::default());
        for fetch in fetches {
            match promoted.get(&fetch.subject).and_then(|hot| self.choose(&fetch.subject, hot)) {
                Some(lane) => asked.push((fetch, lane)),
                None => rest.push(fetch),
            }
        }
        let (asked_at, Freshness { redis_lag_ms, replica_life_ms, .. }) = (Instant::now(), self.rule);
        let places: Vec<_> = asked.iter().map(|(fetch, lane)| (&fetch.subject, *lane)).collect();
        for (reply, (fetch, lane)) in self.board.read_copies(self.kind, &places).await.into_iter().zip(asked) {
            match reply {
                Ok(CopyRead::Found { value, left_ms }) if let Some(value) = decode(&value) => {
                    let age_ms = redis_lag_ms + replica_life_ms.saturating_sub(left_ms);
                    fetch.complete(Ok(Fetched::new(value, Source::Redis, asked_at, age_ms)));
                }
                Ok(CopyRead::Vacant { now_ms }) => {
                    vacancies.0.push(Vacancy {
                        subject: fetch.subject.clone(),
                        lane,
                        dies_at_ms: now_ms + replica_life_ms,
                    });
                    rest.push(fetch);
                }
                _ => rest.push(fetch),
            }
        }
        (rest, vacancies)
    }

    pub async fn fill(&self, copies: Vec<(Vacancy, Vec<u8>)>) {
        self.board.fill_copies(self.kind, &copies).await;
    }

    /// Removes every copy that could exist, whatever this origin believes is hot: others may believe otherwise.
    pub async fn remove(&self, subjects: &[Subject]) {
        let places =
            subjects.iter().flat_map(|subject| self.lanes(subject).into_iter().map(move |lane| (subject, lane)));
        self.board.remove_copies(self.kind, &places.collect::<Vec<_>>()).await;
    }

    /// `None` for the main key. Copies go to the primaries after the main key's own, and to that one last; until it
    /// has one, the main key takes its share of the reads.
    fn choose(&self, subject: &Subject, hot: &Hot) -> Option<Lane> {
        let lanes = self.lanes(subject);
        let copies = hot.copies_on(lanes.len());
        let step = fastrand::choice(0..lanes.len().min(copies + 1))?;
        (step > 0 || copies == lanes.len()).then(|| lanes[step])
    }

    fn lanes(&self, subject: &Subject) -> Vec<Lane> {
        self.board.copy_lanes(self.board.lanes().home_of(subject))
    }
}
