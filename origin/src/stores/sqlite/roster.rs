//! A file serves one origin, which needs no report of itself. So an idle site writes nothing.

use std::time::Duration;

use async_trait::async_trait;

use super::Sqlite;
use crate::support::StoreResult;
use crate::support::roster::{CheckIn, Roster};

#[async_trait]
impl Roster for Sqlite {
    async fn check_in(&self, _: &str, _: &[u8], _: Duration) -> StoreResult<()> {
        Ok(())
    }

    async fn roll_call(&self) -> StoreResult<Vec<CheckIn>> {
        Ok(Vec::new())
    }
}
