//! The second reading of a file, which writes it to MySQL in short transactions. Each records repairs, which the
//! origins replay into Redis, and each is harmless to repeat.

use std::io::{Read, Seek};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use seawall_shared::ids::Subject;
use seawall_shared::keys::Lane;
use seawall_shared::register::Register;
use tokio::time::{Instant, sleep};

use super::rows::Row;
use super::{Checked, Source};
use crate::likes::tables::{self, Merging};
use crate::likes::{Change, group_by_lane};
use crate::repairs::{self, Repair};
use crate::stores::mysql::{Database, Purpose, sql};
use crate::stores::{Reported, StoreResult, Stores};

/// Below every version that a clock gives, so any live like or unlike wins, whichever of the two arrives first.
/// An import ties with an earlier one, and changes nothing.
const IMPORTED_VERSION: u64 = 1;
/// This many rows are sorted together, so that a transaction touches few subjects and few pages.
const ROWS_PER_WINDOW: usize = 50_000;
/// Few enough that a live like never waits long for a lock.
const ROWS_PER_TRANSACTION: usize = 1_000;
const TRANSACTIONS_AT_ONCE: usize = 3;
/// The origins stop believing Redis when a repair is 500 ms late, and the import gives way well before that.
const GIVE_WAY_AFTER_MS: u64 = 200;
/// A repair as late as this is not being replayed at all, because no origin runs or Redis is down.
const STALLED_AFTER: Duration = Duration::from_secs(5);
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const CHANGED: &str = "the file changed after it was checked";

#[derive(Default)]
pub struct Imported {
    pub new_likes: u64,
    /// Likes that their users have since taken back.
    pub unliked: u64,
    pub is_in_redis: bool,
}

type Like = (Subject, Lane, Change);
type Total = (Subject, u64);

/// `progress` is told how many more rows have been committed.
pub async fn import<File: Read + Seek>(
    stores: &Stores,
    source: &mut Source<'_, File>,
    checked: &Checked,
    progress: &dyn Fn(u64),
) -> anyhow::Result<Imported> {
    let (mut records, rules) = source.start()?;
    let (mut imported, mut rows_read) = (Imported::default(), 0);
    loop {
        let (mut likes, mut totals) = (Vec::<Like>::new(), Vec::<Total>::new());
        for record in records.by_ref().take(ROWS_PER_WINDOW) {
            match record.and_then(|record| rules.read(&record)).context(CHANGED)? {
                Row::Total { subject, count } => totals.push((subject, count)),
                Row::Like { subject, user, at } => {
                    let now_us = rules.now.as_microsecond().unsigned_abs();
                    let at_us =
                        at.map_or(Some(now_us), |at| at.readings[checked.date_order as usize]).context(CHANGED)?;
                    let (lane, register) =
                        (stores.redis.keys.lane_of_user(&user), Register::new(true, IMPORTED_VERSION));
                    likes.push((subject, lane, Change { user, register, at_us }));
                }
            }
        }
        if likes.is_empty() && totals.is_empty() {
            break;
        }
        rows_read += (likes.len() + totals.len()) as u64;
        write_window(stores, likes, totals, &mut imported, progress).await?;
    }
    ensure!(rows_read == checked.likes + checked.totals, CHANGED);
    imported.is_in_redis = repairs::replayed(&stores.database, STALLED_AFTER).await.is_ok();
    Ok(imported)
}

async fn write_window(
    stores: &Stores,
    mut likes: Vec<Like>,
    mut totals: Vec<Total>,
    imported: &mut Imported,
    progress: &dyn Fn(u64),
) -> StoreResult<()> {
    let (database, with_repeats) = (&*stores.database, likes.len());
    // The sort is stable, so of a like that comes twice the first is kept, as it is from one window to the next.
    likes.sort_by(|a, b| (&a.0, a.1, &a.2.user).cmp(&(&b.0, b.1, &b.2.user)));
    likes.dedup_by(|next, kept| (&next.0, &next.2.user) == (&kept.0, &kept.2.user));
    progress((with_repeats - likes.len()) as u64);
    for part in in_transactions(database, &likes, |likes| write_likes(database, likes), progress).await? {
        imported.new_likes += part.new_likes;
        imported.unliked += part.unliked;
    }
    // The order in which merges lock subjects, too.
    totals.sort_unstable();
    in_transactions(database, &totals, |totals| write_totals(stores, totals), progress).await.map(drop)
}

async fn in_transactions<'a, T, R, F: Future<Output = StoreResult<R>>>(
    database: &Database,
    rows: &'a [T],
    write: impl Fn(&'a [T]) -> F,
    progress: &dyn Fn(u64),
) -> StoreResult<Vec<R>> {
    let write_patiently = async |rows: &'a [T]| {
        give_way(database).await;
        let deadline = Instant::now() + OUTAGE_PATIENCE;
        loop {
            match write(rows).await.reported("importing") {
                // A refusal may pass too: a wait for a lock, or a server that is read-only during a failover.
                Err(_) if Instant::now() < deadline => sleep(RETRY_AFTER).await,
                result => return result.inspect(|_| progress(rows.len() as u64)),
            }
        }
    };
    let transactions = stream::iter(rows.chunks(ROWS_PER_TRANSACTION)).map(&write_patiently);
    transactions.buffer_unordered(TRANSACTIONS_AT_ONCE).try_collect().await
}

/// Waits while the origins are catching up with the repairs so far.
async fn give_way(database: &Database) {
    let catching_up = GIVE_WAY_AFTER_MS..STALLED_AFTER.as_millis() as u64;
    while repairs::pending(database).await.is_ok_and(|(_, oldest_ms)| catching_up.contains(&oldest_ms)) {
        sleep(Duration::from_millis(25)).await;
    }
}

async fn write_likes(database: &Database, likes: &[Like]) -> StoreResult<Imported> {
    let (groups, _) = group_by_lane(likes.iter().map(|(subject, lane, change)| (subject, *lane, change.clone())));
    let mut imported = Imported::default();
    for merged in tables::merge(database, &groups, Merging::in_background(true)).await? {
        let not_liked_before = merged.liked_before.iter().filter(|liked| !**liked).count() as u64;
        imported.new_likes += merged.gained.unsigned_abs();
        imported.unliked += not_liked_before - merged.gained.unsigned_abs();
    }
    Ok(imported)
}

async fn write_totals(stores: &Stores, totals: &[Total]) -> StoreResult<()> {
    let mut sql = sql!("INSERT INTO subjects (ns,id,base) VALUES ");
    sql.list(",", totals, |sql, (subject, count)| sql.push("(").push(subject).push(",").push(*count).push(")"));
    sql.push(" AS new ON DUPLICATE KEY UPDATE base=new.base, changed_at=NOW(6);");
    let stale = totals.iter().map(|(subject, _)| (stores.redis.keys.home_of(subject), Repair::Total(subject.clone())));
    repairs::record(&mut sql, Duration::ZERO, stale);
    stores.database.transact(Purpose::Background, &sql).await
}
