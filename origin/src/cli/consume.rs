//! `seawall consume`

use anyhow::Context;

use super::running::Running;
use crate::config::Config;
use crate::counts::Totals;
use crate::metrics::Metrics;
use crate::support::tasks::Tasks;

pub async fn run(mut config: Config) -> anyhow::Result<()> {
    // The key is for `seawall serve`, which may share this file.
    config.kafka.as_mut().context("`seawall consume` needs a [kafka] section in the config")?.consume = true;
    let running = Running::start(&config).await?;
    let (stores, mut background) = (&running.stores, Tasks::default());
    background.spawn(stores.behind.clone().watch(stores.database.clone()));
    if let Some(kafka) = &stores.kafka {
        kafka.spawn_work(&mut background, stores, &Totals::new(stores.clone()), &Metrics::default());
    }
    tracing::info!("consuming");
    running.until_stopped(&mut background).await
}
