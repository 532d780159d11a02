//! `seawall consume`

use anyhow::ensure;

use super::running::Running;
use crate::config::Config;
use crate::stores::sqlite::Role;

pub async fn run(config: Config) -> anyhow::Result<()> {
    ensure!(config.kafka.is_some(), "`seawall consume` needs a [kafka] section in the config");
    let running = Running::start(&config, Role::Tool).await?;
    // `kafka.consume` is for `seawall serve`, which may share this file.
    let mut background = running.core.background_work(true);
    tracing::info!("consuming");
    running.until_stopped(&mut background).await
}
