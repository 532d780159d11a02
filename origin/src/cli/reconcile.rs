//! `seawall reconcile`

use anyhow::Context;

use crate::config::Config;
use crate::counts::Totals;
use crate::likes::reconciler::{Reconciler, Report, Scope};
use crate::stores::Stores;

#[derive(clap::Args)]
pub struct Options {
    /// Check every subject, and not only those changed since the last run
    #[arg(long)]
    all: bool,
    /// Report what differs, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(config: &Config, Options { all, dry_run }: Options) -> anyhow::Result<()> {
    let stores = Stores::connect_now(config).await?;
    let reconciler =
        Reconciler { totals: Totals::new(stores.clone()), stores, tombstone_ttl: config.likes.tombstone_ttl };
    let bar = super::progress_bar("{wide_bar} {human_pos}/{human_len} subjects, {eta} left");
    let show = |checked: u64, expected: u64| {
        bar.set_length(expected.max(checked));
        bar.set_position(checked);
    };
    let report = reconciler.reconcile(Scope { all, dry_run }, &show).await;
    bar.finish_and_clear();

    let Report { checked, repaired, busy, .. } = report?.context("a reconciliation is already running")?;
    println!("Checked {checked} subjects and {} {repaired}.", if dry_run { "would repair" } else { "repaired" });
    if busy > 0 {
        println!("{busy} lanes changed while they were counted, and are checked again next time.");
    }
    Ok(())
}
