//! Two totals for one subject. Importing them would keep the second and lose the first.

use std::hash::BuildHasher;
use std::io::{Read, Seek};

use super::rows::Row;
use super::{Fault, Source};

/// 16 MB. A file with more totals is read once for each share of the hashes, so that memory stays flat.
const TOTALS_PER_READING: u64 = if cfg!(test) { 8 } else { 1_000_000 };

pub fn find<File: Read + Seek>(
    source: &mut Source<'_, File>,
    totals: u64,
    found: &mut dyn FnMut(Fault),
) -> anyhow::Result<()> {
    // Seeded anew at each run, so that two subjects whose hashes collide do so only once.
    let hasher = std::hash::RandomState::new();
    let shares = totals.div_ceil(TOTALS_PER_READING);
    for share in 0..shares {
        let (records, rules) = source.start()?;
        let hashed = records.flatten().filter_map(|record| match rules.read(&record) {
            Ok(Row::Total { subject, .. }) => Some((hasher.hash_one(subject), record.line)),
            _ => None,
        });
        let mut lines: Vec<_> = hashed.filter(|(hash, _)| hash % shares == share).collect();
        lines.sort_unstable();
        for [(earlier_hash, earlier), (hash, line)] in lines.array_windows() {
            if hash == earlier_hash {
                found(Fault::new(
                    *line,
                    format!("line {earlier} has a total for this id too; add them up or keep one"),
                ));
            }
        }
    }
    Ok(())
}
