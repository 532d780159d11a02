//! What the item cache needs of a site's own table.

use async_trait::async_trait;
use bytes::Bytes;
use seawall_shared::ids::Id;

use crate::support::StoreResult;
use crate::support::breaker::Breaker;

#[async_trait]
pub trait ItemSource: Send + Sync {
    fn breaker(&self) -> &Breaker;

    fn round_trips(&self) -> u64;

    /// The bodies of those that exist.
    async fn load(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>>;
}
