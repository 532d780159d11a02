//! The values that travel between the tiers, and their stored forms. Nothing here does I/O.

mod changes;
pub mod format;
mod parts;
mod policy;
mod repair;
mod tally;

pub use self::changes::{Change, Encounter, Slice, SliceChanges, fold, group_by_slice};
pub use self::parts::{LedgerCount, SliceCount, TotalParts};
pub use self::policy::{Policies, Policy};
pub use self::repair::Repair;
pub use self::tally::Tally;
