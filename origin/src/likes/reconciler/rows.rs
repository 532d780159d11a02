//! Within MySQL: each lane's count row against its likes, and each subject's sum against its lanes.
//!
//! A single statement reads one snapshot, so live writes cannot make these seem to differ.

use seawall_shared::ids::Subject;
use seawall_shared::keys::Lane;

use crate::likes::LaneChanges;
use crate::likes::tables::{Locked, is_lane};
use crate::stores::StoreResult;
use crate::stores::mysql::{Database, Purpose, Sql, sql};

/// Returns how many rows were wrong.
pub async fn check(database: &Database, subjects: &[Subject], dry_run: bool) -> StoreResult<u64> {
    let mut chosen = Sql::default();
    chosen.list(" OR ", subjects, |sql, subject| sql.is_subject(subject));

    let compare = sql! {
        "SELECT ns,id,lane FROM (", "SELECT ns,id,lane,SUM(liked) AS likes,COUNT(*) AS members FROM likes WHERE ",
        &chosen, " GROUP BY ns,id,lane", " UNION ALL SELECT ns,id,lane,-likes,-members FROM like_counts WHERE ",
        &chosen, ") AS sides GROUP BY ns,id,lane HAVING SUM(likes)<>0 OR SUM(members)<>0",
    };
    let lanes = database.query(Purpose::Scan, &compare, |mut row| Ok((row.subject()?, row.take::<Lane>()?))).await?;
    for (subject, lane) in &lanes {
        tracing::warn!(%subject.ns, %subject.id, lane, "a count row differs from its likes");
        if !dry_run {
            let group = LaneChanges { subject: subject.clone(), lane: *lane, changes: Vec::new() };
            let Locked { transaction, .. } = Locked::lanes(database, Purpose::Scan, &[group]).await?;
            let lane = is_lane(subject, *lane);
            let recount = sql! {
                "SELECT COALESCE(SUM(liked),0), COUNT(*) INTO @likes, @members FROM likes WHERE ", &lane, ";",
                "UPDATE like_counts SET likes=@likes, members=@members WHERE ", &lane, ";",
            };
            transaction.commit(recount).await?;
        }
    }

    let compare = sql! {
        "SELECT ns,id FROM subjects s WHERE (", &chosen, ") AND likes <> ",
        "(SELECT COALESCE(SUM(c.likes),0) FROM like_counts c WHERE c.ns=s.ns AND c.id=s.id)",
    };
    let mut sums = database.query(Purpose::Scan, &compare, |mut row| row.subject()).await?;
    for subject in sums.iter().filter(|_| !dry_run) {
        // Writers take this row last and add to it, so one that has not committed yet is still counted, once.
        let mut one = Sql::default();
        one.is_subject(subject);
        let recount = sql! {
            "SELECT 1 FROM subjects WHERE ", &one, " FOR UPDATE;",
            "SELECT COALESCE(SUM(likes),0) INTO @likes FROM like_counts WHERE ", &one, ";",
            "UPDATE subjects SET likes=@likes WHERE ", &one, ";",
        };
        database.transact(Purpose::Scan, &recount).await?;
    }
    // A sum that is off because of a wrong lane is the same fault.
    sums.retain(|subject| !lanes.iter().any(|(wrong, _)| wrong == subject));
    Ok((lanes.len() + sums.len()) as u64)
}
