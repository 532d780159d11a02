//! The origins' reports, in the first lane.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::keys::LaneKey::Origins;
use seawall_shared::lanes::Lane;

use super::client::{Redis, script};
use crate::support::roster::{CheckIn, Roster};
use crate::support::{StoreResult, clock};

script!(CHECK_IN, "allow-oom", "../time.lua", "check_in.lua");
script!(ROLL_CALL, "no-writes", "../time.lua", "roll_call.lua");

const LANE: Lane = 0;

#[async_trait]
impl Roster for Redis {
    async fn check_in(&self, origin: &str, report: &[u8], life: Duration) -> StoreResult<()> {
        let call = CHECK_IN.call(LANE, &self.lane_keys(LANE, &[Origins]));
        self.run_one(call.arg(origin).arg(report).arg(clock::millis(life))).await
    }

    async fn roll_call(&self) -> StoreResult<Vec<CheckIn>> {
        let reports: Vec<(String, i64, Vec<u8>)> =
            self.run_one(ROLL_CALL.call(LANE, &self.lane_keys(LANE, &[Origins]))).await?;
        Ok(reports.into_iter().map(|(origin, age_ms, report)| CheckIn { origin, age_ms, report }).collect())
    }
}
