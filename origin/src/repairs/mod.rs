//! Whatever MySQL commits while Redis may lack it is recorded as a *repair* in the same transaction, replayed into
//! Redis, and retired only once a failover can no longer undo the replay.

mod behind;
mod journal;
mod replayer;
mod restarts;

pub use behind::Behind;
pub use journal::{Repair, pending, record, record_likes, record_now, replayed};
pub use replayer::Replayer;
pub use restarts::Restarts;
