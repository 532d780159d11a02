//! Whether two Ledgers hold the same records. Each is read in its own order, so they are compared by sums of hashes.

use anyhow::ensure;
use seawall_shared::lanes::stable_hash;

use super::copy::page_size;
use crate::ledger::{Chosen, Kind, Ledger, Record};
use crate::model::format;
use crate::support::StoreResult;

#[derive(Default, PartialEq)]
struct Digest {
    records: u64,
    hashes: u64,
    /// The likes that stand.
    likes: u64,
}

/// Returns how many records of each kind both have, or else says what differs. Tombstones up to the version `forgotten`
/// do not count, since the source may have removed them after they were copied.
pub async fn compare(
    source: &dyn Ledger,
    target: &dyn Ledger,
    forgotten: u64,
) -> StoreResult<anyhow::Result<Vec<(Kind, u64)>>> {
    let mut digests = Vec::new();
    for kind in Kind::ALL {
        digests.push((kind, tokio::try_join!(digest(source, kind, forgotten), digest(target, kind, forgotten))?));
    }
    let (_, counted) = target.size(Chosen::All).await?;
    let check = |(kind, (here, there)): (Kind, (Digest, Digest))| {
        let (name, records) = (kind.name(), here.records);
        ensure!(here == there, "the {name} differ: the source has {records}, and the target {}", there.records);
        ensure!(kind != Kind::Likes || counted == there.likes, "the target counts {counted} of {} likes", there.likes);
        Ok((kind, records))
    };
    Ok(digests.into_iter().map(check).collect())
}

async fn digest(ledger: &dyn Ledger, kind: Kind, forgotten: u64) -> StoreResult<Digest> {
    let (mut digest, mut after) = (Digest::default(), None);
    loop {
        let page = ledger.records(kind, after.as_ref(), page_size(kind)).await?;
        let Some(last) = page.last() else { return Ok(digest) };
        after = Some(last.key());
        for record in &page {
            match record {
                Record::Like(_, change) if change.register.liked() => digest.likes += 1,
                Record::Like(_, change) if change.register.version() <= forgotten => continue,
                _ => {}
            }
            digest.records += 1;
            digest.hashes = digest.hashes.wrapping_add(stable_hash(&format::encode(record)));
        }
    }
}
