//! The origins' reports, the promoted keys and the pins, all in the first lane; and the copies of hot keys.

mod sample;

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::keys::LaneKey::{HotKeys, HotPins, HotReports};
use seawall_shared::keys::SubjectKey;
use seawall_shared::lanes::Lane;

use super::client::{Call, Redis, script};
use crate::live::{CopyKind, CopyRead, Exchange, HotBoard, NodeSample, Pin, Standby, Vacancy};
use crate::model::format;
use crate::support::{StoreResult, clock};

script!(EXCHANGE, "allow-oom", "../time.lua", "exchange.lua");
script!(PIN, "allow-oom", "pin.lua");
script!(READ_COPY, "no-writes", "../time.lua", "copy.lua");

const LANE: Lane = 0;

#[async_trait]
impl HotBoard for Redis {
    async fn exchange(
        &self,
        origin: &str,
        rates: &[(Subject, u64)],
        promote: &[Subject],
        cool_down: Duration,
        most_keys: usize,
    ) -> StoreResult<Exchange> {
        let report = if rates.is_empty() { Vec::new() } else { format::encode(&rates) };
        let call = EXCHANGE.call(LANE, &self.lane_keys(LANE, &[HotReports, HotKeys, HotPins]));
        let call = call.arg(origin).arg(report).arg(clock::millis(cool_down)).arg(most_keys);
        let call = promote.iter().map(format::subject_name).fold(call, Call::arg);
        let (reports, promoted, pins): (Vec<Vec<u8>>, Vec<String>, Vec<[String; 3]>) = self.run_one(call).await?;
        let pin = |[name, until_ms, rate]: [String; 3]| {
            let pin =
                Pin { expected_rate: rate.parse().ok()?, until_ms: until_ms.parse().ok().filter(|until| *until > 0) };
            Some((format::named_subject(&name).ok()?, pin))
        };
        Ok(Exchange {
            rates: reports.iter().flat_map(|report| format::decode::<Vec<_>>(report).unwrap_or_default()).collect(),
            promoted: promoted.iter().flat_map(|name| format::named_subject(name)).collect(),
            pins: pins.into_iter().filter_map(pin).collect(),
        })
    }

    async fn pin(&self, subject: &Subject, pin: Pin, most_pins: usize) -> StoreResult<bool> {
        let value = format!("{} {}", pin.until_ms.unwrap_or(0), pin.expected_rate);
        let call = PIN.call(LANE, &self.lane_keys(LANE, &[HotPins])).arg(format::subject_name(subject));
        let reply = self.run_replicated(vec![call.arg(value).arg(most_pins)]).await.pop().transpose()?;
        Ok(matches!(reply, Some((true, _))))
    }

    async fn unpin(&self, subject: &Subject) -> StoreResult<()> {
        let call = Call::new(LANE, "HDEL").arg(self.keys.of_lane(HotPins, LANE)).arg(format::subject_name(subject));
        self.confirm(vec![call]).await.pop().transpose().map(drop)
    }

    fn copy_lanes(&self, home: Lane) -> Vec<Lane> {
        let topology = self.topology();
        let (Some(first), primaries) = (topology.owner_index(home), topology.primaries.len()) else {
            return Vec::new();
        };
        (first..primaries).chain(0..first).filter_map(|primary| topology.lanes_of(primary).next()).collect()
    }

    async fn read_copies(&self, kind: CopyKind, places: &[(&Subject, Lane)]) -> Vec<StoreResult<CopyRead>> {
        let calls = places.iter().map(|(subject, lane)| READ_COPY.call(*lane, &[self.copy_key(kind, subject, *lane)]));
        let read = |(value, ms): (Vec<u8>, u64)| match value.is_empty() {
            true => CopyRead::Vacant { now_ms: ms },
            false => CopyRead::Found { value, left_ms: ms },
        };
        self.run(calls.collect()).await.into_iter().map(|reply| reply.map(read)).collect()
    }

    async fn fill_copies(&self, kind: CopyKind, copies: &[(Vacancy, Vec<u8>)]) {
        let calls = copies.iter().map(|(Vacancy { subject, lane, dies_at_ms }, value)| {
            Call::new(*lane, "SET").arg(self.copy_key(kind, subject, *lane)).arg(value).arg("PXAT").arg(dies_at_ms)
        });
        self.run::<()>(calls.collect()).await;
    }

    async fn remove_copies(&self, kind: CopyKind, places: &[(&Subject, Lane)]) {
        let calls =
            places.iter().map(|(subject, lane)| Call::new(*lane, "UNLINK").arg(self.copy_key(kind, subject, *lane)));
        self.run::<()>(calls.collect()).await;
    }

    async fn sample(&self, seconds: u64) -> Vec<NodeSample> {
        sample::sample(self, seconds).await
    }

    async fn standbys(&self) -> StoreResult<Vec<Standby>> {
        super::standbys::read(self).await
    }
}

impl Redis {
    fn copy_key(&self, kind: CopyKind, subject: &Subject, lane: Lane) -> String {
        let kind = match kind {
            CopyKind::Total => SubjectKey::TotalCopy,
            CopyKind::Item => SubjectKey::ItemCopy,
        };
        self.keys.of_subject(kind, lane, subject)
    }
}
