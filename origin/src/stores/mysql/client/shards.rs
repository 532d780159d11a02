//! Which lanes Vitess keeps together.
//!
//! A transaction for each shard cannot deadlock across shards, and sends each shard only its own keys. Nothing else
//! depends on this map, so during a resharding an old one costs time and not correctness.

use std::collections::BTreeMap;

use seawall_shared::lanes::Lane;

use crate::support::grouped;

/// Where each shard's range of keyspace ids starts, in order. Empty for a server that has no shards.
#[derive(Default)]
pub struct Shards(Vec<u64>);

impl Shards {
    /// From the lines of `SHOW VITESS_SHARDS`, such as `seawall/40-80`.
    pub fn of_keyspace(keyspace: &str, lines: &[String]) -> Self {
        let start = |line: &String| {
            let (start, _) = line.strip_prefix(keyspace)?.strip_prefix('/')?.split_once('-')?;
            u64::from_str_radix(&format!("{start:0<16.16}"), 16).ok()
        };
        let mut starts: Vec<_> = lines.iter().filter_map(start).collect();
        starts.sort_unstable();
        Self(starts)
    }

    pub fn count(&self) -> usize {
        self.0.len().max(1)
    }

    /// Keeps the order within each shard. The rule is that of the vindex `reverse_bits`, in `deploy/vschema.json`.
    pub fn split<T>(
        &self,
        entries: impl IntoIterator<Item = T>,
        lane_of: impl Fn(&T) -> Lane,
    ) -> BTreeMap<usize, Vec<T>> {
        let shard_of = |lane: Lane| self.0.partition_point(|start| *start <= u64::from(lane).reverse_bits());
        grouped(entries.into_iter().map(|entry| (shard_of(lane_of(&entry)), entry)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_spread_evenly_and_a_split_shard_keeps_its_own() {
        let lanes = |lines: &[&str]| {
            let shards = Shards::of_keyspace("k", &Vec::from_iter(lines.iter().map(|line| line.to_string())));
            Vec::from_iter(shards.split(0..8, |lane| *lane).into_values())
        };
        assert_eq!(lanes(&["k/0", "k2/80-"]), [[0, 1, 2, 3, 4, 5, 6, 7]]);
        assert_eq!(lanes(&["k/80-", "k/-80"]), [[0, 2, 4, 6], [1, 3, 5, 7]]);
        assert_eq!(lanes(&["k/-40", "k/40-80", "k/80-"]), [&[0, 4][..], &[2, 6], &[1, 3, 5, 7]]);
    }
}
