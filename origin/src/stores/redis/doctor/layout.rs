//! Whether every lane has a primary and a replica, and every primary its share of the lanes.

use std::collections::BTreeMap;

use redis::InfoDict;

use super::{Server, Survey, how_to_set, name};
use crate::config::{Ack, LikesConfig};
use crate::stores::redis::client::{NAME, failure, is_forbidden, live_replicas};
use crate::support::finding::{Finding, PATIENCE, or_unchecked};
use crate::support::{StoreResult, within};

const SLOTS: u32 = 16_384;
/// How far above an even share of the lanes a primary may be.
const TOLERATED_SHARE: f64 = 1.25;

pub(super) async fn replicas(server: &Server, likes: &LikesConfig) -> StoreResult<Vec<Finding>> {
    Ok(Vec::from_iter(match (server.is_primary(), live_replicas(&server.info)) {
        (false, _) => None,
        (true, 0) => Some(no_replica(server)),
        (true, _) => refusal_of_wait(server, likes).await?,
    }))
}

async fn refusal_of_wait(server: &Server, likes: &LikesConfig) -> StoreResult<Option<Finding>> {
    let wait = async { Ok(redis::cmd("WAIT").arg(0).arg(1).exec_async(&mut server.connection.clone()).await) };
    let refusal = match within(NAME, PATIENCE, wait).await? {
        Err(error) if is_forbidden(&error) => error,
        other => return other.map(|()| None).map_err(failure),
    };
    let fact = format!("{} refuses WAIT, so no replica can confirm a write ({refusal})", server.address);
    let mend = "allow the user in redis.urls to run it, with `ACL SETUSER NAME +wait`";
    Ok(Some(match likes.ack {
        Ack::Replica => Finding::problem(fact, format!("{mend}; or else set likes.ack = \"database\"")),
        Ack::Database => Finding::warning(fact, mend),
    }))
}

fn no_replica(server: &Server) -> Finding {
    let address = &server.address;
    match server.is_clustered() {
        true => Finding::problem(
            format!("{address} has no working replica, so nothing can take over from it and its likes wait for MySQL"),
            format!(
                "restart its replica, or add one with `redis-cli --cluster add-node NEW {address} --cluster-slave`"
            ),
        ),
        false => Finding::warning(
            format!(
                "{address} has no working replica, so each like waits for MySQL's commit, which is safe but slower"
            ),
            "for a busy site, start a second Redis with `replicaof`, or use a cluster",
        ),
    }
}

/// A service may forbid any one of the questions, which must not cost the answers to the others.
pub(super) async fn slot_coverage(server: &Server) -> Vec<Finding> {
    if !server.is_clustered() {
        return Vec::new();
    }
    let answers = [unserved_slots(server).await, moving_slots(server).await, full_coverage(server).await];
    answers.into_iter().flat_map(|findings| or_unchecked(findings, &server.address)).collect()
}

async fn unserved_slots(server: &Server) -> StoreResult<Vec<Finding>> {
    let (address, state) = (&server.address, server.ask::<InfoDict>(redis::cmd("CLUSTER").arg("INFO")).await?);
    let unserved = SLOTS.saturating_sub(state.get("cluster_slots_ok").unwrap_or(0));
    let finding = Finding::problem(
        format!("{address} sees no working primary for {unserved} of the {SLOTS} slots"),
        format!("bring back the node that is down; if none is, run `redis-cli --cluster fix {address}`"),
    );
    Ok(Vec::from_iter((unserved > 0).then_some(finding)))
}

async fn moving_slots(server: &Server) -> StoreResult<Vec<Finding>> {
    let (address, nodes) = (&server.address, server.ask::<String>(redis::cmd("CLUSTER").arg("NODES")).await?);
    // A node lists the slots that it is moving on its own line, as `[slot->-target]` or `[slot-<-source]`.
    let slots = nodes.split_whitespace().filter_map(|word| Some(word.strip_prefix('[')?.split_once('-')?.0));
    let findings = slots.map(|slot| {
        Finding::problem(
            format!("{address} has slot {slot} half moved, and the likes of a lane in such a slot go to MySQL"),
            format!("let the resharding end; if none is running, run `redis-cli --cluster fix {address}`"),
        )
    });
    Ok(findings.collect())
}

async fn full_coverage(server: &Server) -> StoreResult<Vec<Finding>> {
    let finding = Finding::warning(
        format!("{} stops serving its own slots whenever another primary is down", server.address),
        how_to_set("cluster-require-full-coverage no"),
    );
    Ok(Vec::from_iter((server.setting("cluster-require-full-coverage").await? == "yes").then_some(finding)))
}

/// Lanes, and not slots, carry the load: each is one slot, and all take the same share of the likes.
pub(super) fn lane_balance(survey: &Survey) -> Option<Vec<Finding>> {
    let mut lane_slots = BTreeMap::<String, Vec<u16>>::new();
    for range in &survey.ranges {
        let slots =
            survey.keys.lanes.all().map(|lane| survey.keys.slot(lane)).filter(|slot| range.slots.contains(slot));
        lane_slots.entry(name(range.nodes.first()?)).or_default().extend(slots);
    }
    let (fullest, most) = lane_slots.iter().max_by_key(|(_, slots)| slots.len())?;
    let (emptiest, fewest) = lane_slots.iter().min_by_key(|(_, slots)| slots.len())?;
    let (lanes, primaries) = (usize::from(survey.keys.lanes.count()), lane_slots.len());
    if lanes < primaries {
        return Some(vec![Finding::warning(
            format!("there are {primaries} primaries and only {lanes} lanes, so {emptiest} has nothing to do"),
            "use fewer and larger primaries, or `seawall copy` into a new deployment with more likes.lanes",
        )]);
    }
    let is_overloaded = most.len() as f64 > (lanes as f64 / primaries as f64 * TOLERATED_SHARE).ceil();
    if !is_overloaded && !fewest.is_empty() {
        return Some(Vec::new());
    }
    let moves = most.iter().take((most.len() - fewest.len()) / 2).map(|slot| format!("{slot} {slot}"));
    Some(vec![Finding::warning(
        format!("{fullest} holds {} of the {lanes} lanes, and {emptiest} holds {}", most.len(), fewest.len()),
        format!(
            "on {emptiest}, run `CLUSTER MIGRATION IMPORT {}`; before Redis 8.4, `redis-cli --cluster rebalance {fullest}`",
            moves.collect::<Vec<_>>().join(" ")
        ),
    )])
}
