//! The transactions that write and remove likes. Each has the whole file to itself, so it locks nothing.

use rusqlite::Connection;
use seawall_shared::register::Value;

use super::member;
use crate::ledger::{Merged, Merging, Removed, Repairs, StoredSlice};
use crate::model::{Change, SliceChanges};
use crate::stores::sqlite::client::sql;
use crate::stores::sqlite::{log, queues, run_all};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

pub fn merge(connection: &Connection, groups: &[SliceChanges], how: &Merging) -> StoreResult<Vec<Merged>> {
    let slices = groups.iter().map(|group| Ok((group.slice(), read_slice(connection, group)?)));
    let forgotten = sql!("SELECT value FROM settings WHERE name='forgotten'").row(connection, |row| row.count())?;
    let merged = how.decide(groups, slices.collect::<StoreResult<_>>()?, forgotten.unwrap_or(0));
    for merged in merged.iter().filter(|merged| merged.has_winners()) {
        write_slice(connection, merged)?;
    }
    run_all(connection, queues::insert_repairs(&how.repairs(&merged)))?;
    run_all(connection, how.roll_ups(&merged).iter().map(queues::insert_roll_up))?;
    run_all(connection, how.log_rows(&merged).iter().flat_map(log::append))?;
    Ok(merged)
}

pub fn remove(connection: &Connection, groups: &[SliceChanges], repair: bool, log: bool) -> StoreResult<()> {
    let mut all = Vec::new();
    for group @ SliceChanges { subject, lane, changes } in groups {
        let removed = read_slice(connection, group)?.remove(group);
        let rows = removed.rows.changes.iter().map(|Change { user, .. }| {
            sql!("DELETE FROM likes WHERE ns=? AND id=? AND lane=? AND visitor=? AND user=?", subject, *lane, user)
        });
        let listed =
            changes.iter().filter(|change| !change.register.liked()).map(|Change { user, register, .. }| {
                sql!(
                    "DELETE FROM tombstones WHERE version=? AND ns=? AND id=? AND visitor=? AND user=?",
                    register.version(),
                    subject,
                    user
                )
            });
        let tally = sql! {
            "UPDATE lane_counts SET members=members-?, likes=?, reactions=?, buckets=?, revision=revision+?
             WHERE ns=? AND id=? AND lane=?",
            removed.rows.changes.len(), removed.tally.likes, removed.tally.encoded_reactions().as_deref(),
            removed.buckets.encoded().as_deref(), removed.has_likes(), subject, *lane,
        };
        run_all(connection, rows.chain(listed).chain([tally]))?;
        all.push(removed);
    }
    run_all(connection, queues::insert_repairs(&Repairs::of_removals(groups.iter().filter(|_| repair))))?;
    if log {
        run_all(connection, Removed::log_rows(&all).iter().flat_map(log::append))?;
    }
    run_all(connection, Removed::roll_ups(&all).iter().map(queues::insert_roll_up))
}

fn read_slice(
    connection: &Connection,
    SliceChanges { subject, lane, changes }: &SliceChanges,
) -> StoreResult<StoredSlice> {
    let mut registers = HashMap::default();
    for Change { user, .. } in changes {
        registers.extend(member(connection, subject, *lane, user)?.map(|member| (user.clone(), member)));
    }
    let select = sql!("SELECT likes,reactions,buckets FROM lane_counts WHERE ns=? AND id=? AND lane=?", subject, *lane);
    let (tally, buckets) = select.row(connection, |row| Ok((row.tally()?, row.buckets()?)))?.unwrap_or_default();
    Ok(StoredSlice { tally, buckets, registers })
}

fn write_slice(connection: &Connection, merged: &Merged) -> StoreResult<()> {
    let (subject, lane) = (&merged.applied.subject, merged.applied.lane);
    for (Change { user, register, at_us }, _) in merged.winners() {
        let value = Some(register.value()).filter(|value| *value != Value::PLAIN);
        // Liking again what is liked keeps the time of the first like.
        let row = sql! {
            "INSERT INTO likes (ns,id,lane,visitor,user,version,liked,liked_at,reaction,amount)
             VALUES (?,?,?,?,?,?,?,?,?,?) ON CONFLICT DO UPDATE
             SET liked_at=IIF(liked AND excluded.liked, liked_at, excluded.liked_at), version=excluded.version,
               liked=excluded.liked, reaction=excluded.reaction, amount=excluded.amount",
            subject, lane, user, register.version(), register.liked(), *at_us,
            value.map(Value::reaction), value.map(Value::amount),
        };
        row.run(connection)?;
        if !register.liked() {
            sql!("INSERT OR IGNORE INTO tombstones VALUES (?,?,?,?,?,?)", register.version(), subject, lane, user)
                .run(connection)?;
        }
    }
    let tally = sql! {
        "INSERT INTO lane_counts (ns,id,lane,likes,reactions,buckets,members,revision) VALUES (?,?,?,?,?,?,?,1)
         ON CONFLICT DO UPDATE SET likes=?4, reactions=?5, buckets=?6, members=members+?7, revision=revision+1",
        subject, lane, merged.tally.likes, merged.tally.encoded_reactions().as_deref(),
        merged.buckets.encoded().as_deref(), merged.new_members(),
    };
    tally.run(connection).map(drop)
}
