//! Seawall's origin server, and its tiered cache as a library.
//!
//! [`TieredCache`] puts this process's memory and a shared Redis in front of any async loader:
//!
//! ```no_run
//! use seawall_origin::{Id, Problem, Subject, TieredCache};
//!
//! # async fn example() -> Result<(), Problem> {
//! let cache = TieredCache::builder(["redis://127.0.0.1:6379"])
//!     .connect(|_namespace, ids: Vec<Id>| async move {
//!         Ok(ids.into_iter().map(|id| (id, "{\"price\":5}".into())).collect())
//!     })
//!     .await?;
//!
//! let kettle = Subject::parse("goods", "kettle")?;
//! if let Some(item) = cache.get(&kettle).await?.value {
//!     println!("{:?}", item.body());
//! }
//! cache.invalidate(&kettle).await
//! # }
//! ```

mod app;
mod cache;
mod cli;
mod config;
mod counts;
mod doctor;
mod hot;
mod http;
mod items;
mod kafka;
mod likes;
mod metrics;
mod repairs;
mod status;
mod stores;
mod support;
mod transfer;

pub use bytes::Bytes;
pub use cache::{Aged, Builder, Item, Loaded, Policy, Source, TieredCache};
#[doc(hidden)]
pub use cli::run_command_line;
pub use seawall_shared::ids::{Id, Namespace, Subject};
pub use seawall_shared::problem::Problem;
