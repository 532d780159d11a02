//! Builds the Bloom filters that keep ids which were never written away from the Ledger. Only a rebuild forgets
//! deleted ids.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Namespace;

use crate::ledger::{ItemTable, Ledger, exclusively};
use crate::live::{FilterStep, LiveItems};
use crate::model::Policies;
use crate::support::{Reported, StoreResult, unique_token};

const CHECK_EVERY: Duration = Duration::from_secs(2);
const IDS_PER_PAGE: usize = 1_000;

pub async fn keep(ledger: Arc<dyn Ledger>, live: Arc<dyn LiveItems>, policies: Policies) {
    loop {
        for ns in policies.namespaces().iter().filter(|ns| policies.of(ns).is_filtered) {
            if live.is_filter_due(ns).await.unwrap_or(false) {
                let built = exclusively(&*ledger, &format!("filter:{ns}"), build(&*ledger, &*live, ns)).await;
                _ = built.reported("building a Bloom filter");
            }
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

async fn build(table: &dyn ItemTable, live: &dyn LiveItems, ns: &Namespace) -> StoreResult<()> {
    if !live.is_filter_due(ns).await? {
        return Ok(());
    }
    let (token, mut number, mut after) = (unique_token(), 0, None);
    live.build_filter(ns, &token, number, FilterStep::Begin { ids: table.count_items(ns).await? }).await?;
    loop {
        let mut ids = table.item_ids(ns, after.as_ref(), IDS_PER_PAGE).await?;
        number += 1;
        if ids.is_empty() {
            return live.build_filter(ns, &token, number, FilterStep::Finish).await;
        }
        live.build_filter(ns, &token, number, FilterStep::Add(&ids)).await?;
        after = ids.pop();
    }
}
