//! Whether Redis keeps what it has been given.

use super::{Server, how_to_set};
use crate::config::{Ack, LikesConfig};
use crate::support::StoreResult;
use crate::support::finding::Finding;

pub(super) fn eviction(server: &Server, likes: &LikesConfig) -> Vec<Finding> {
    let (address, policy, mut findings) = (&server.address, server.text("maxmemory_policy"), Vec::new());
    if policy.starts_with("allkeys") {
        findings.push(Finding::problem(
            format!("{address} has {policy}, which can evict likes that MySQL does not have yet"),
            how_to_set("maxmemory-policy volatile-lru"),
        ));
    }
    if server.text("maxmemory") == "0" && likes.redis_target_mb.is_none() {
        findings.push(Finding::warning(
            format!("{address} has no maxmemory, so a surge can use up its machine's memory"),
            how_to_set("maxmemory SIZE") + ", with at most 70% of that memory",
        ));
    }
    findings
}

pub(super) async fn append_only_file(server: &Server, likes: &LikesConfig) -> StoreResult<Vec<Finding>> {
    let address = &server.address;
    // Redis then holds no acknowledged like that the database lacks, and whatever it loses is loaded again.
    Ok(if server.text("aof_enabled") != "1" && likes.ack == Ack::Database {
        Vec::new()
    } else if server.text("aof_enabled") != "1" {
        vec![Finding::problem(
            format!("{address} has no append-only file, so after a restart it and its replicas lose recent likes"),
            how_to_set("appendonly yes") + ". Where a service has none, set likes.ack = \"database\"",
        )]
    } else if server.text("aof_last_write_status") == "err" || server.text("aof_last_bgrewrite_status") == "err" {
        vec![Finding::problem(
            format!("{address} cannot write its append-only file"),
            "read its log, make room on its disk, and run `BGREWRITEAOF`",
        )]
    } else if server.setting("appendfsync").await? == "no" {
        vec![Finding::warning(
            format!("{address} never syncs its append-only file, so a power cut can cost it half a minute of writes"),
            how_to_set("appendfsync everysec"),
        )]
    } else {
        Vec::new()
    })
}
