//! The origins' reports, the promoted keys and the pins, all in the first lane; and the copies of hot keys.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;

use super::{LaneState, SimulatedRedis};
use crate::live::{CopyKind, CopyRead, Exchange, HotBoard, NodeSample, Pin, Vacancy};
use crate::support::roster::{CheckIn, Roster};
use crate::support::{StoreResult, clock};

const REPORT_LIFE_MS: u64 = 500;

/// All but the pins are kept with their ends.
#[derive(Clone, Default)]
pub struct Board {
    reports: BTreeMap<String, (Vec<(Subject, u64)>, u64)>,
    promoted: BTreeMap<Subject, u64>,
    pins: BTreeMap<Subject, Pin>,
    /// With when each was left.
    origins: BTreeMap<String, (Vec<u8>, u64)>,
    copies: BTreeMap<(CopyKind, Subject), (Vec<u8>, u64)>,
}

fn keys(kind: CopyKind, places: &[(&Subject, Lane)]) -> Vec<(Lane, (CopyKind, Subject))> {
    places.iter().map(|&(subject, lane)| (lane, (kind, subject.clone()))).collect()
}

#[async_trait]
impl HotBoard for SimulatedRedis {
    async fn exchange(
        &self,
        origin: &str,
        rates: &[(Subject, u64)],
        promote: &[Subject],
        cool_down: Duration,
        most_keys: usize,
    ) -> StoreResult<Exchange> {
        let (origin, rates, promote) = (origin.to_owned(), rates.to_vec(), promote.to_vec());
        let script = move |state: &mut LaneState| {
            let (now_ms, Board { reports, promoted, pins, .. }) = (state.now_ms(), &mut state.board);
            reports.extend((!rates.is_empty()).then(|| (origin.clone(), (rates, now_ms + REPORT_LIFE_MS))));
            reports.retain(|_, (_, ends_ms)| *ends_ms >= now_ms);
            promoted.retain(|_, ends_ms| *ends_ms > now_ms);
            promoted.extend(promote.into_iter().map(|subject| (subject, now_ms + clock::millis(cool_down))));
            let mut latest = Vec::from_iter(std::mem::take(promoted));
            latest.sort_by_key(|(_, ends_ms)| std::cmp::Reverse(*ends_ms));
            promoted.extend(latest.into_iter().take(most_keys));
            pins.retain(|_, pin| pin.until_ms.is_none_or(|until_ms| until_ms > now_ms));
            let others = reports.iter().filter(|(other, _)| **other != origin);
            Exchange {
                rates: others.flat_map(|(_, (rates, _))| rates.clone()).collect(),
                promoted: promoted.keys().cloned().collect(),
                pins: pins.clone().into_iter().collect(),
            }
        };
        self.run_one(0, script).await
    }

    async fn pin(&self, subject: &Subject, pin: Pin, most_pins: usize) -> StoreResult<bool> {
        let subject = subject.clone();
        let script = move |LaneState { board: Board { pins, .. }, .. }: &mut LaneState| {
            let has_room = pins.len() < most_pins || pins.contains_key(&subject);
            pins.extend(has_room.then_some((subject, pin)));
            has_room
        };
        self.run_one(0, script).await
    }

    async fn unpin(&self, subject: &Subject) -> StoreResult<()> {
        let subject = subject.clone();
        self.run_one(0, move |state| _ = state.board.pins.remove(&subject)).await
    }

    fn copy_lanes(&self, home: Lane) -> Vec<Lane> {
        let (first, primaries) = (self.cluster.owner(home) as Lane, self.links.len() as Lane);
        (first..primaries).chain(0..first).collect()
    }

    async fn read_copies(&self, kind: CopyKind, places: &[(&Subject, Lane)]) -> Vec<StoreResult<CopyRead>> {
        let script = |state: &mut LaneState, key| match (state.board.copies.get(&key), state.now_ms()) {
            (Some((value, ends_ms)), now_ms) if *ends_ms > now_ms => {
                CopyRead::Found { value: value.clone(), left_ms: ends_ms - now_ms }
            }
            (_, now_ms) => CopyRead::Vacant { now_ms },
        };
        self.run(keys(kind, places), script).await
    }

    async fn fill_copies(&self, kind: CopyKind, copies: &[(Vacancy, Vec<u8>)]) {
        let script = move |state: &mut LaneState, (vacancy, value): (Vacancy, _)| {
            state.board.copies.insert((kind, vacancy.subject), (value, vacancy.dies_at_ms));
        };
        self.run(Vec::from_iter(copies.iter().map(|copy| (copy.0.lane, copy.clone()))), script).await;
    }

    async fn remove_copies(&self, kind: CopyKind, places: &[(&Subject, Lane)]) {
        self.run(keys(kind, places), |state, key| _ = state.board.copies.remove(&key)).await;
    }

    async fn sample(&self, _: u64) -> Vec<NodeSample> {
        Vec::new()
    }
}

#[async_trait]
impl Roster for SimulatedRedis {
    async fn check_in(&self, origin: &str, report: &[u8], life: Duration) -> StoreResult<()> {
        let (origin, report) = (origin.to_owned(), report.to_vec());
        let script = move |state: &mut LaneState| {
            let now_ms = state.now_ms();
            state.board.origins.retain(|_, (_, at_ms)| *at_ms + clock::millis(life) >= now_ms);
            state.board.origins.insert(origin.clone(), (report.clone(), now_ms));
        };
        self.run_one(0, script).await
    }

    async fn roll_call(&self) -> StoreResult<Vec<CheckIn>> {
        let script = |state: &mut LaneState| {
            let read = |(origin, (report, at_ms)): (String, (_, u64))| CheckIn {
                origin,
                age_ms: state.now_ms() as i64 - at_ms as i64,
                report,
            };
            state.board.origins.clone().into_iter().map(read).collect()
        };
        self.run_one(0, script).await
    }
}
