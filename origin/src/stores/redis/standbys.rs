//! The nodes of a cluster that hold no lane. Its layout leaves out those that have failed, so this asks for all.

use super::client::{Call, Redis};
use crate::live::{Standby, Tier};
use crate::support::StoreResult;

pub async fn read(redis: &Redis) -> StoreResult<Vec<Standby>> {
    if !redis.topology().is_cluster {
        return Ok(Vec::new());
    }
    let lane = redis.lanes().all().find(|lane| redis.is_up(*lane)).unwrap_or(0);
    Ok(parse(&redis.run_one::<String>(Call::new(lane, "CLUSTER").arg("NODES")).await?))
}

/// A line has a node's id, address, flags, primary, two times, epoch and link, and then its slots.
fn parse(nodes: &str) -> Vec<Standby> {
    let standby = |line: &str| {
        let [_, address, flags, _, _, _, _, link] = Vec::from_iter(line.split_whitespace())[..] else { return None };
        Some(Standby { address: address.split('@').next()?.into(), up: link == "connected" && !flags.contains("fail") })
    };
    nodes.lines().filter_map(standby).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_with_no_slots_is_down_if_it_is_unreachable_or_suspected() {
        let nodes = "a 10.0.0.1:1@2,host myself,master - 0 0 1 connected 0-16383\n\
            b 10.0.0.2:1@2 slave a 0 1 1 connected\n\
            c 10.0.0.3:1@2 slave,fail? a 1 1 1 connected\n\
            d 10.0.0.4:1@2 master - 1 1 0 disconnected\n";
        let expected = [("10.0.0.2:1", true), ("10.0.0.3:1", false), ("10.0.0.4:1", false)];
        assert_eq!(parse(nodes), expected.map(|(address, up)| Standby { address: address.into(), up }));
    }
}
