//! The subjects that only Redis knows to have changed. A like that never reached MySQL leaves no mark there, so
//! MySQL's list of changed subjects would miss the very drift that matters most.

use foldhash::HashSet;
use seawall_shared::ids::Subject;
use seawall_shared::keys::{Lane, LaneKey, subject_hash};

use crate::stores::mysql::{Purpose, Sql, sql};
use crate::stores::redis::Call;
use crate::stores::{StoreResult, Stores, format};

const NAMES_PER_SCAN: usize = 256;
/// A subject is resident in many lanes. Beyond this many, one may be checked more than once.
const MOST_REMEMBERED: usize = 1 << 20;

/// A walk over every lane's resident set.
pub struct Residents<'a> {
    stores: &'a Stores,
    /// The condition on `subjects` that has been covered already.
    covered: &'a Sql,
    since_ms: u64,
    lane: Lane,
    cursor: u64,
    seen: HashSet<u64>,
}

impl<'a> Residents<'a> {
    pub fn new(stores: &'a Stores, covered: &'a Sql, since_ms: u64) -> Self {
        Self { stores, covered, since_ms, lane: 0, cursor: 0, seen: HashSet::default() }
    }

    /// A page may be empty. `None` after the last.
    pub async fn next_page(&mut self) -> StoreResult<Option<Vec<Subject>>> {
        let redis = &self.stores.redis;
        if self.lane == redis.keys.lane_count() {
            return Ok(None);
        }
        let scan = Call::new(self.lane, "ZSCAN").arg(redis.keys.of_lane(LaneKey::Resident, self.lane));
        let (cursor, used): (u64, Vec<(String, f64)>) =
            redis.run_one(scan.arg(self.cursor).arg("COUNT").arg(NAMES_PER_SCAN)).await?;
        self.cursor = cursor;
        self.lane += Lane::from(cursor == 0);

        if self.seen.len() >= MOST_REMEMBERED {
            self.seen.clear();
        }
        let recent = used.iter().filter(|(_, used_ms)| *used_ms >= self.since_ms as f64);
        let mut subjects = recent.map(|(name, _)| format::named_subject(name)).collect::<StoreResult<Vec<_>>>()?;
        subjects.retain(|subject| self.seen.insert(subject_hash(subject)));
        self.without_covered(subjects).await.map(Some)
    }

    async fn without_covered(&self, mut subjects: Vec<Subject>) -> StoreResult<Vec<Subject>> {
        if subjects.is_empty() {
            return Ok(subjects);
        }
        let keys: Vec<_> = subjects.iter().map(|subject| sql!(subject)).collect();
        let mut sql = Sql::default();
        sql.select_by_key("ns,id", ("subjects", "ns,id"), &keys, &sql!(" WHERE ", self.covered));
        let covered = self.stores.database.query(Purpose::Scan, &sql, |mut row| row.subject()).await?;
        subjects.retain(|subject| !covered.contains(subject));
        Ok(subjects)
    }
}
