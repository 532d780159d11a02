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
//!
//! # Inside
//!
//! Imports point down this list, and `./x lint` holds them to it. Only the modules marked `*` know the stores.
//!
//! ```text
//! layers:
//! cli*                       the commands
//! http                       the routes: parse, authorise, reply
//! doctor* library* simulator* upgrade*
//! app*                       wires each part to what it uses
//! changes
//! auth jobs transfer upkeep
//! items likes
//! commit                     what follows a commit
//! counts
//! cache facts
//! hot
//! stores!                    MySQL, SQLite, Redis, Kafka and other servers on the web
//! events ledger live remote source  the boundaries that those implement
//! config metrics
//! model
//! support
//! ```

mod app;
mod auth;
mod cache;
mod changes;
mod cli;
mod commit;
mod config;
mod counts;
mod doctor;
mod events;
mod facts;
mod hot;
mod http;
mod items;
mod jobs;
mod ledger;
mod library;
mod likes;
mod live;
mod metrics;
mod model;
mod remote;
#[cfg(test)]
mod simulator;
mod source;
mod stores;
mod support;
mod transfer;
mod upgrade;
mod upkeep;

/// The simulator spends much of its time allocating.
#[cfg(test)]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub use bytes::Bytes;
pub use cache::{Aged, Item, Loaded, Source, TieredCache};
#[doc(hidden)]
pub use cli::run_command_line;
pub use library::Builder;
pub use model::Policy;
pub use seawall_shared::ids::{Id, Namespace, Subject};
pub use seawall_shared::problem::Problem;
