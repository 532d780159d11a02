//! What holds Redis up. It runs one command at a time, so every like on a node waits for a slow one.

use std::cmp::Reverse;

use redis::Value;
use seawall_shared::keys::LaneKey;

use super::{Server, Survey};
use crate::stores::redis::client::parse;
use crate::support::StoreResult;
use crate::support::finding::Finding;

const SLOW_US: u64 = 50_000;
const RECENT_SECONDS: u64 = 60 * 60;
const SLOW_LOG_ENTRIES: u32 = 128;

const BIG_BYTES: u64 = 16 << 20;
const KEYS_PER_STEP: u32 = 250;
/// The search ends after some 100,000 keys on each primary.
const MOST_STEPS: u32 = 400;
const KEYS_SHOWN: usize = 5;
const KEY_BYTES_SHOWN: usize = 120;

pub(super) async fn slow_log(server: &Server) -> StoreResult<Vec<Finding>> {
    let (now_seconds, _): (u64, u64) = server.ask(&redis::cmd("TIME")).await?;
    let entries: Vec<Vec<Value>> = server.ask(redis::cmd("SLOWLOG").arg("GET").arg(SLOW_LOG_ENTRIES)).await?;
    let mut slow = Vec::new();
    for mut fields in entries {
        fields.truncate(4);
        let (_id, at_seconds, took_us, words): (u64, u64, u64, Vec<Vec<u8>>) = parse(Value::Array(fields))?;
        if took_us >= SLOW_US && at_seconds + RECENT_SECONDS >= now_seconds {
            // Only the command's name: its arguments may be anyone's data.
            slow.push((took_us / 1_000, words.into_iter().next().unwrap_or_default().to_ascii_uppercase()));
        }
    }
    let finding = slow.iter().max().map(|(took_ms, command)| {
        let (address, command, count) = (&server.address, command.escape_ascii(), slow.len());
        Finding::warning(
            format!("{address} spent {took_ms} ms on one {command}; slow commands in the last hour: {count}"),
            "see who sent them with `SLOWLOG GET`. Move other programs' heavy commands to another Redis; if they are \
            Seawall's scripts, give this node a core of its own and no swap",
        )
    });
    Ok(Vec::from_iter(finding))
}

pub(super) async fn big_keys(server: &Server, survey: &Survey) -> StoreResult<Vec<Finding>> {
    if !server.is_primary() {
        return Ok(Vec::new());
    }
    let (mut cursor, mut big) = (0u64, Vec::new());
    for _ in 0..MOST_STEPS {
        let names: Vec<Vec<u8>>;
        (cursor, names) = server.ask(redis::cmd("SCAN").arg(cursor).arg("COUNT").arg(KEYS_PER_STEP)).await?;
        let sizes = sizes(server, &names).await?.into_iter().zip(names);
        big.extend(sizes.filter_map(|(bytes, name)| Some((Reverse(bytes.filter(|bytes| *bytes >= BIG_BYTES)?), name))));
        if cursor == 0 {
            break;
        }
    }
    big.sort();
    big.dedup();
    let findings = big.iter().take(KEYS_SHOWN).map(|(Reverse(bytes), name)| {
        let shown = name[..name.len().min(KEY_BYTES_SHOWN)].escape_ascii();
        let fact = format!("{} holds {} MiB in the key \"{shown}\"", server.address, bytes >> 20);
        Finding::warning(fact, mend_for(name, survey))
    });
    Ok(findings.collect())
}

/// `None` for a key that has gone since it was listed.
async fn sizes(server: &Server, names: &[Vec<u8>]) -> StoreResult<Vec<Option<u64>>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut commands = redis::pipe();
    for name in names {
        commands.cmd("MEMORY").arg("USAGE").arg(name);
    }
    server.ask_all(&commands).await
}

fn mend_for(name: &[u8], Survey { keys, prefix, .. }: &Survey) -> &'static str {
    if keys.lanes.all().any(|lane| name == keys.of_lane(LaneKey::Outbox, lane).as_bytes()) {
        "it is an outbox, of likes that MySQL does not have yet, so never delete it. It drains once an origin and \
        MySQL are running"
    } else if name.starts_with(format!("{prefix}:").as_bytes()) {
        "it is Seawall's, so do not delete it. It grows with the data in one lane; move its slot only at a quiet time"
    } else {
        "it is not this deployment's. Split it, move it to another Redis, or remove it with UNLINK"
    }
}
