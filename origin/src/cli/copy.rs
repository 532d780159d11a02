//! `seawall copy`

use std::path::PathBuf;

use crate::config::{Config, ConfigFile};
use crate::upgrade;

#[derive(clap::Args)]
pub struct Options {
    /// The config of an empty deployment, of any shape and number of lanes. No SEAWALL__ variable applies to it
    #[arg(long, value_name = "CONFIG")]
    to: PathBuf,
    /// Start a new region while this one goes on. It gets the rest from its changes.follow, so nothing is compared
    #[arg(long)]
    live: bool,
}

pub async fn run(config: &Config, Options { to, live }: Options) -> anyhow::Result<()> {
    let (_, target) = ConfigFile::open_with(&to, Vec::new())?;
    let bar = super::progress_bar("{spinner} {human_pos}, {per_sec}");
    if live {
        let copied = upgrade::copy_live(config, &target, &bar).await;
        bar.finish_and_clear();
        let next = "They catch up by themselves. Add this region to changes.follow in the others.";
        return copied.map(|()| println!("Origins can now start with {}. {next}", to.display()));
    }
    let copied = upgrade::copy(config, &target, &bar).await;
    bar.finish_and_clear();
    let records = copied?;
    println!("Both sides hold the same:");
    for (kind, records) in records.into_iter().filter(|(_, records)| *records > 0) {
        println!("{records:>12} {}", kind.name());
    }
    println!("Origins can now start with {}.", to.display());
    Ok(())
}
