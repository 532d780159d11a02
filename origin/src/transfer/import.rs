//! The second reading of a file, which writes it to the Ledger in short transactions. Each records repairs, which the
//! origins replay into Redis, and each is harmless to repeat.

use std::io::{Read, Seek};

use anyhow::{Context, ensure};
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::rows::Row;
use super::transactions::{STALLED_AFTER, in_transactions};
use super::{Checked, Source};
use crate::commit::{Cause, Committer};
use crate::ledger::{Queue, worked_off};
use crate::model::{Change, Via, group_by_slice};
use crate::support::StoreResult;

/// Below every version that a clock gives, so any live like or unlike wins, whichever of the two arrives first.
/// An import ties with an earlier one, and changes nothing unless its value is higher.
const IMPORTED_VERSION: u64 = 1;
/// This many rows are sorted together, so that a transaction touches few subjects and few pages.
const ROWS_PER_WINDOW: usize = 50_000;
const CHANGED: &str = "the file changed after it was checked";

#[derive(Default)]
pub struct Imported {
    pub new_likes: u64,
    /// Likes that their users have since taken back.
    pub unliked: u64,
    /// Those of banned or erased users.
    pub passed_over: u64,
    pub is_in_redis: bool,
}

type Like = (Subject, Lane, Change);
type Total = (Subject, u64);

/// `progress` is told how many more rows have been committed.
pub async fn import<File: Read + Seek>(
    committer: &Committer,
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
                Row::Like { subject, user, at, reaction } => {
                    let now_us = rules.now.as_microsecond().unsigned_abs();
                    let at_us =
                        at.map_or(Some(now_us), |at| at.readings[checked.date_order as usize]).context(CHANGED)?;
                    let (name, amount) = reaction.as_ref().map(|it| (it.reaction.as_str(), it.amount)).unzip();
                    let value = committer.facts.vocabulary.of(&subject.ns)?.value(name, amount)?;
                    let (lane, register) =
                        (committer.live.lanes().of_user(&user), Register::saying(Some(value), IMPORTED_VERSION));
                    let subject = committer.facts.aliases().target_of(&subject).cloned().unwrap_or(subject);
                    likes.push((subject, lane, Change { user, register, at_us }));
                }
            }
        }
        if likes.is_empty() && totals.is_empty() {
            break;
        }
        rows_read += (likes.len() + totals.len()) as u64;
        write_window(committer, likes, totals, &mut imported, progress).await?;
    }
    ensure!(rows_read == checked.likes + checked.totals, CHANGED);
    committer.roll_up.catch_up().await?;
    imported.is_in_redis = worked_off(&*committer.ledger, Queue::Repairs, STALLED_AFTER).await.is_ok();
    Ok(imported)
}

async fn write_window(
    committer: &Committer,
    mut likes: Vec<Like>,
    mut totals: Vec<Total>,
    imported: &mut Imported,
    progress: &dyn Fn(u64),
) -> StoreResult<()> {
    let (queues, with_repeats) = (&*committer.ledger, likes.len());
    // The sort is stable, so of a like that comes twice the first time is kept, as it is from one window to the next.
    likes.sort_by(|a, b| (&a.0, a.1, &a.2.user).cmp(&(&b.0, b.1, &b.2.user)));
    likes.dedup_by(|next, kept| {
        let is_repeat = (&next.0, &next.2.user) == (&kept.0, &kept.2.user);
        kept.2.register = kept.2.register.max(if is_repeat { next.2.register } else { kept.2.register });
        is_repeat
    });
    progress((with_repeats - likes.len()) as u64);
    for part in in_transactions(queues, &likes, |likes| write_likes(committer, likes), progress).await? {
        imported.new_likes += part.new_likes;
        imported.unliked += part.unliked;
        imported.passed_over += part.passed_over;
    }
    totals.sort_unstable();
    in_transactions(queues, &totals, |totals| committer.commit_bases(totals, Via::Import), progress).await.map(drop)
}

async fn write_likes(committer: &Committer, likes: &[Like]) -> StoreResult<Imported> {
    committer.facts.ensure_fresh().await?;
    let allowed = likes.iter().filter(|(.., change)| !committer.facts.is_banned(&change.user));
    let (groups, _) = group_by_slice(allowed.map(|(subject, lane, change)| (subject, *lane, change.clone())));
    let mut imported = Imported { passed_over: likes.len() as u64, ..Imported::default() };
    for merged in committer.commit(&groups, Cause::Import).await? {
        let is_new = |previous: &Option<Register>| !previous.is_some_and(Register::liked);
        let new_likes = merged.winners().filter(|(_, previous)| is_new(previous)).count();
        imported.new_likes += new_likes as u64;
        imported.unliked += (merged.previous.iter().filter(|previous| is_new(previous)).count() - new_likes) as u64;
        imported.passed_over -= merged.previous.len() as u64;
    }
    Ok(imported)
}
