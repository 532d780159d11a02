//! `seawall reconcile`

use anyhow::Context;

use crate::app::Core;
use crate::config::Config;
use crate::upkeep::reconciler::{Report, Scope};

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
    let core = Core::connect_now(config).await?;
    let bar = super::progress_bar("{wide_bar} {human_pos}/{human_len} subjects, {eta} left");
    let show = |checked: u64, expected: u64| {
        bar.set_length(expected.max(checked));
        bar.set_position(checked);
    };
    let report = core.reconciler.reconcile(Scope { all, dry_run }, &show).await;
    bar.finish_and_clear();

    let Report { checked, repaired, busy, .. } = report?.context("a reconciliation is already running")?;
    println!("Checked {checked} subjects and {} {repaired}.", if dry_run { "would repair" } else { "repaired" });
    if busy > 0 {
        println!("{busy} lanes changed while they were counted, and are checked again next time.");
    }
    Ok(())
}
