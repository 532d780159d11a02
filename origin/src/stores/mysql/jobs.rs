//! Work that one origin at a time does for all, under a lease that expires.

use std::time::Duration;

use super::{Database, Purpose, sql};
use crate::stores::{StoreError, StoreResult};
use crate::support::unique_token;

const LEASE_SECONDS: u8 = 10;
const RENEW_EVERY: Duration = Duration::from_secs(2);

/// Runs `work` unless another origin holds the job, and stops it if the lease is lost.
pub async fn exclusively<T>(
    database: &Database,
    name: &str,
    work: impl Future<Output = StoreResult<T>>,
) -> StoreResult<Option<T>> {
    let holder = unique_token();
    let (name, holder) = (name.as_bytes(), holder.as_bytes());
    let claim = sql! {
        "INSERT IGNORE INTO jobs (name) VALUES (", name, ");",
        "UPDATE jobs SET holder=", holder, ", held_until=NOW(6) + INTERVAL ", LEASE_SECONDS, " SECOND", " WHERE name=",
        name, " AND (holder IS NULL OR holder=", holder, " OR held_until < NOW(6));",
        "SELECT 1 FROM jobs WHERE name=", name, " AND holder=", holder,
    };
    let holds = || async { Ok(!database.query(Purpose::Background, &claim, |_| Ok(())).await?.is_empty()) };
    if !holds().await? {
        return Ok(None);
    }
    let renew = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            if !holds().await? {
                return Err(StoreError::Refused(super::NAME, "another origin has taken this job over".into()));
            }
        }
    };
    let result = tokio::select! {
        result = work => result,
        lost = renew => lost,
    };
    let release = sql!("UPDATE jobs SET holder=NULL WHERE name=", name, " AND holder=", holder);
    _ = database.execute(Purpose::Background, &release).await;
    result.map(Some)
}
