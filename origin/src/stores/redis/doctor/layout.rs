//! Whether every lane has a primary and a replica, and every primary its share of the lanes.

use std::collections::BTreeMap;

use redis::InfoDict;

use super::{Server, Survey, how_to_set, name};
use crate::stores::redis::client::live_replicas;
use crate::support::StoreResult;
use crate::support::finding::Finding;

const SLOTS: u32 = 16_384;
/// How far above an even share of the lanes a primary may be.
const TOLERATED_SHARE: f64 = 1.25;

pub(super) fn replicas(server: &Server) -> Vec<Finding> {
    let address = &server.address;
    if !server.is_primary() || live_replicas(&server.info) > 0 {
        return Vec::new();
    }
    vec![match server.is_clustered() {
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
    }]
}

pub(super) async fn slot_coverage(server: &Server) -> StoreResult<Vec<Finding>> {
    let (address, mut findings) = (&server.address, Vec::new());
    if !server.is_clustered() {
        return Ok(findings);
    }
    let state: InfoDict = server.ask(redis::cmd("CLUSTER").arg("INFO")).await?;
    let unserved = SLOTS.saturating_sub(state.get("cluster_slots_ok").unwrap_or(0));
    if unserved > 0 {
        findings.push(Finding::problem(
            format!("{address} sees no working primary for {unserved} of the {SLOTS} slots"),
            format!("bring back the node that is down; if none is, run `redis-cli --cluster fix {address}`"),
        ));
    }
    // A node lists the slots that it is moving on its own line, as `[slot->-target]` or `[slot-<-source]`.
    let nodes: String = server.ask(redis::cmd("CLUSTER").arg("NODES")).await?;
    for slot in nodes.split_whitespace().filter_map(|word| Some(word.strip_prefix('[')?.split_once('-')?.0)) {
        findings.push(Finding::problem(
            format!("{address} has slot {slot} half moved, and the likes of a lane in such a slot go to MySQL"),
            format!("let the resharding end; if none is running, run `redis-cli --cluster fix {address}`"),
        ));
    }
    if server.setting("cluster-require-full-coverage").await? == "yes" {
        findings.push(Finding::warning(
            format!("{address} stops serving its own slots whenever another primary is down"),
            how_to_set("cluster-require-full-coverage no"),
        ));
    }
    Ok(findings)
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
            "use fewer and larger primaries, or export into a new deployment with more likes.lanes",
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
