//! Whatever the Ledger commits while the LiveTier may lack it is recorded as a *repair* in the same transaction,
//! replayed into the LiveTier, and retired only once a failover can no longer undo the replay.

use seawall_shared::ids::{Namespace, Subject};
use serde::{Deserialize, Serialize};

use super::SliceChanges;

/// A stored format: variants are only ever added, at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Repair {
    /// Merge these registers, and recompute the subject's total.
    Likes(SliceChanges),
    Total(Subject),
    Item(Subject),
    /// Drop the lane's share of a namespace's items.
    Flush(Namespace),
    /// Remove these registers, where nothing has replaced them.
    Forget(SliceChanges),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::format;

    #[test]
    fn the_format_is_pinned() {
        let subject = Subject::parse("n", "a").unwrap();
        let likes = SliceChanges { subject: subject.clone(), lane: 3, changes: vec![] };
        let repairs = [
            Repair::Likes(likes),
            Repair::Total(subject.clone()),
            Repair::Item(subject.clone()),
            Repair::Flush(subject.ns),
        ];
        let body = b"\x01\x00\x01n\x01a\x03\x00\x01\x01\x01n\x01a\x01\x02\x01n\x01a\x01\x03\x01n";
        assert_eq!(repairs.iter().flat_map(format::encode).collect::<Vec<_>>(), body);
        assert_eq!(format::decode_all::<Repair>(body).unwrap(), repairs);
    }
}
