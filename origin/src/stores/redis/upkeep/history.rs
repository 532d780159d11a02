//! Each lane's note of when it was last in use, and in which history of writes. Redis begins a new history at every
//! restart and failover, and either may have lost writes.
//!
//! Only `INFO` names the history, and some hosted services refuse that in a script. So it goes in one pipeline with the
//! reads of the notes, which therefore follow no redirection.

use std::time::Duration;

use futures_util::future::join_all;
use redis::{InfoDict, Pipeline, Value};
use seawall_shared::keys::LaneKey::OutboxState;
use seawall_shared::lanes::Lane;

use crate::live::Loss;
use crate::stores::redis::client::{NAME, Node, Redis, failure, parse, script};
use crate::support::{Reported, StoreError, StoreResult, grouped};

script!(ALIVE, "allow-oom", "alive.lua");

const NOTE_EVERY_MS: u64 = 500;

#[derive(Clone)]
struct Look {
    history: String,
    now_ms: u64,
    noted_history: Option<String>,
    noted_ms: Option<u64>,
}

impl Redis {
    /// Renews each lane's note, if that is of the present history or the lane has been mended in it.
    pub(super) async fn renew_notes(&self, lanes: &[(Lane, Option<&str>)]) -> Vec<StoreResult<Option<Loss>>> {
        let looks = self.looks(&Vec::from_iter(lanes.iter().map(|(lane, _)| *lane))).await;
        let (mut results, mut calls, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (&(lane, mended), look)) in lanes.iter().zip(looks).enumerate() {
            results.push(look.map(|Look { history, now_ms, noted_history, noted_ms }| {
                let is_noted = noted_history.as_ref() == Some(&history);
                if !is_noted && mended != Some(&history) {
                    let age = Duration::from_millis(now_ms.saturating_sub(noted_ms.unwrap_or(0)));
                    return Some(Loss { reach: noted_history.map(|_| age), history });
                }
                if !is_noted || noted_ms.is_none_or(|noted_ms| now_ms.abs_diff(noted_ms) >= NOTE_EVERY_MS) {
                    let read = noted_ms.map(|ms| ms.to_string()).unwrap_or_default();
                    calls.push(ALIVE.call(lane, &self.lane_keys(lane, &[OutboxState])).arg((read, history, now_ms)));
                    places.push(place);
                }
                None
            }));
        }
        for (place, written) in places.into_iter().zip(self.run::<()>(calls).await) {
            results[place] = written.map(|()| None);
        }
        results
    }

    async fn looks(&self, lanes: &[Lane]) -> Vec<StoreResult<Look>> {
        let (topology, mut looks) = (self.topology(), vec![Err(StoreError::Down(NAME)); lanes.len()]);
        let owners =
            grouped(lanes.iter().zip(0..).filter_map(|(lane, place)| Some((topology.owner_index(*lane)?, place))));
        let asked = owners.iter().map(|(owner, places): (_, &Vec<usize>)| {
            self.look_at(&topology.primaries[*owner], places.iter().map(|place| lanes[*place]).collect())
        });
        for (places, found) in owners.values().zip(join_all(asked).await) {
            match found.reported("asking Redis for its history") {
                Ok(found) => places.iter().zip(found).for_each(|(place, look)| looks[*place] = look),
                Err(error) => places.iter().for_each(|place| looks[*place] = Err(error.clone())),
            }
        }
        looks
    }

    async fn look_at(&self, node: &Node, lanes: Vec<Lane>) -> StoreResult<Vec<StoreResult<Look>>> {
        let mut pipeline = Pipeline::new();
        pipeline.cmd("INFO").arg("replication").cmd("TIME");
        for lane in lanes {
            pipeline.cmd("HMGET").arg(self.keys.of_lane(OutboxState, lane)).arg(("history", "alive_at"));
        }
        let mut replies = node.send(&pipeline).await?.into_iter().map(|reply| reply.extract_error().map_err(failure));
        let mut next = || replies.next().unwrap_or(Ok(Value::Nil));
        let (info, (seconds, micros)): (InfoDict, (u64, u64)) = (parse(next()?)?, parse(next()?)?);
        let history: String =
            info.get("master_replid").ok_or_else(|| StoreError::Refused(NAME, "INFO has no master_replid".into()))?;
        let look = |(noted_history, noted_ms)| Look {
            history: history.clone(),
            now_ms: seconds * 1_000 + micros / 1_000,
            noted_history,
            noted_ms,
        };
        Ok(replies.map(|note| parse(note?).map(look)).collect())
    }
}
