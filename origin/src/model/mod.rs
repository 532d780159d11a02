//! The values that travel between the tiers, and their stored forms. Nothing here does I/O.

mod changes;
pub mod format;
mod job;
mod log;
mod parts;
mod policy;
mod reactions;
mod repair;
mod tally;
pub mod windows;

#[cfg(test)]
pub use self::changes::PROMPT_US;
pub use self::changes::{Change, Encounter, Slice, SliceChanges, fold, group_by_slice};
pub use self::job::{Job, Selection, Stage, Work};
pub use self::log::{Abroad, Base, ChangeKind, Cursor, Logged, Made, Passage, Ruling, Via};
pub use self::parts::{LedgerCount, SliceCount, TotalParts};
pub use self::policy::{Policies, Policy};
pub use self::reactions::{Declarations, Declared, Reactions, Vocabulary};
pub use self::repair::Repair;
pub use self::tally::Tally;
pub use self::windows::{Buckets, Window};
