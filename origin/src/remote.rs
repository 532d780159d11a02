//! What the protocol needs of the other regions, and of webhooks.

use async_trait::async_trait;
use seawall_shared::ids::Namespace;
use serde::{Deserialize, Serialize};

use crate::model::{Cursor, Passage};
use crate::support::StoreResult;

/// It takes a [`Question`] and gives an [`Answer`], both in the form of `model::format`.
pub const REGION_PATH: &str = "/region/v1/changes";

#[async_trait]
pub trait Region: Send + Sync {
    async fn ask(&self, question: &Question) -> StoreResult<Answer>;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    /// Of the region that asks.
    pub deployment: u64,
    /// With `None`, the answer has no writes, and the cursor from before the region's first.
    pub cursor: Option<Cursor>,
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub region: String,
    pub passages: Vec<Passage>,
    /// The names of the reactions in them, by that region's slots.
    pub reactions: Vec<(Namespace, Vec<String>)>,
    pub next: Cursor,
    /// Up to about when `next` has all, by that region's clock.
    pub as_of_us: u64,
}

#[async_trait]
pub trait Endpoint: Send + Sync {
    /// Returns once it has said that it has the message. A message that is sent again has the same id.
    async fn deliver(&self, id: &str, json: Vec<u8>) -> StoreResult<()>;
}
