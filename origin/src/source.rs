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

    /// The body of each row. An id can come twice, if the query is faulty.
    async fn load(&self, ids: &[Id]) -> StoreResult<Vec<(Id, Bytes)>>;

    /// The ids under which the rows that these name may be cached, where the table takes several spellings for one.
    async fn spellings(&self, ids: &[Id]) -> StoreResult<Vec<Id>>;
}
