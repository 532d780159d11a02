//! What a database records about its deployment, and whether an origin's config fits that.

use std::collections::BTreeMap;

use seawall_shared::lanes::Lanes;

use super::Database;
use crate::support::StoreResult;
use crate::support::finding::Finding;

/// The schema that this release needs.
pub const SCHEMA_VERSION: u64 = 2;

#[derive(Default)]
pub struct Settings(pub BTreeMap<String, u64>);

impl Settings {
    pub const SCHEMA: &str = "schema";
    /// This and the next are recorded by the first start.
    pub const LANES: &str = "lane_count";
    pub const USES_REDIS: &str = "redis";
    /// The highest version of any tombstone that has been removed.
    pub const FORGOTTEN: &str = "forgotten";
    /// 1 from the start of a `seawall copy` into this database until both sides have been found equal.
    pub const COPYING: &str = "copying";
    /// A random number that tells this database's cursors from any other's.
    pub const DEPLOYMENT: &str = "deployment";
    /// How often the change feed has been turned on or off. It is on while this is odd.
    pub const FEED_ERA: &str = "feed_era";

    pub fn feed_era(&self) -> u64 {
        self.get(Self::FEED_ERA).unwrap_or(0)
    }

    pub fn is_feed_on(&self) -> bool {
        self.feed_era() % 2 == 1
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    /// 0 if there are no tables.
    pub fn schema(&self) -> u64 {
        self.get(Self::SCHEMA).unwrap_or(0)
    }

    /// Records the shape at the first start. The inner error says why this origin must not use the database.
    pub async fn verify(database: &dyn Database, lanes: Lanes, uses_redis: bool) -> StoreResult<Result<(), String>> {
        let mut settings = database.settings().await?;
        let found = settings.schema();
        if found < SCHEMA_VERSION {
            return Ok(Err(format!(
                "the schema is at version {found} and {SCHEMA_VERSION} is needed: run `seawall migrate`"
            )));
        }
        // Only the first start writes, so that any later one can use a server that is read-only for now.
        let shape = [(Self::LANES, lanes.count().into()), (Self::USES_REDIS, uses_redis.into())];
        if shape.iter().any(|(name, _)| settings.get(name).is_none()) {
            database.record_settings(&shape, false).await?;
            settings = database.settings().await?;
        }
        Ok(settings.misfit(lanes, uses_redis).map_or(Ok(()), |misfit| Err(misfit.to_string())))
    }

    pub fn misfit(&self, lanes: Lanes, uses_redis: bool) -> Option<Finding> {
        self.other_shape(lanes, uses_redis).or_else(|| self.unfinished_copy())
    }

    pub fn other_shape(&self, lanes: Lanes, uses_redis: bool) -> Option<Finding> {
        self.other_lanes(lanes).or_else(|| self.other_use_of_redis(uses_redis))
    }

    pub fn unfinished_copy(&self) -> Option<Finding> {
        let mend = "run the same `seawall copy` again, which goes on where it stopped";
        (self.get(Self::COPYING) == Some(1)).then(|| Finding::problem("a copy into this database is unfinished", mend))
    }

    pub fn findings(&self, lanes: Lanes, uses_redis: bool) -> Vec<Finding> {
        let (found, needed) = (self.schema(), SCHEMA_VERSION);
        if found < needed {
            let fact = format!("the schema is at version {found}, and this release needs {needed}");
            return vec![Finding::problem(fact, "run `seawall migrate`")];
        }
        let later = (found > needed).then(|| {
            let fact =
                format!("the schema is at version {found}, from a later release than this one, which has {needed}");
            Finding::warning(fact, "finish the upgrade: install that release on every origin")
        });
        let misfits = [self.other_lanes(lanes), self.other_use_of_redis(uses_redis), self.unfinished_copy()];
        later.into_iter().chain(misfits.into_iter().flatten()).collect()
    }

    pub fn other_lanes(&self, lanes: Lanes) -> Option<Finding> {
        let recorded = self.get(Self::LANES).filter(|recorded| *recorded != u64::from(lanes.count()))?;
        let fact = format!("likes.lanes is {}, but this database was started with {recorded}", lanes.count());
        Some(Finding::problem(fact, format!("set likes.lanes = {recorded}. Only `seawall copy` changes it")))
    }

    /// An origin without Redis records no repairs, so beside it Redis would go stale for good.
    fn other_use_of_redis(&self, uses_redis: bool) -> Option<Finding> {
        self.get(Self::USES_REDIS).filter(|recorded| *recorded != u64::from(uses_redis))?;
        let (fact, switch) = match uses_redis {
            true => ("the config has a [redis] section, but this database is used without Redis", "on"),
            false => ("the config has no [redis] section, but this database is used with Redis", "off"),
        };
        let mend =
            format!("stop every origin, and run `seawall migrate --redis {switch}` with a config that has [redis]");
        Some(Finding::problem(fact, format!("correct the config; or to switch, {mend}")))
    }
}
