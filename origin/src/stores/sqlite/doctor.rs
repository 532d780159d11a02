//! Whether the file can be written, and holds tables that fit this release and this config.

use std::path::Path;

use seawall_shared::lanes::Lanes;

use super::client::NAME;
use super::file::{Opened, settings};
use crate::config::SqliteConfig;
use crate::ledger::Settings;
use crate::support::finding::{Check, Finding};

/// It creates nothing.
pub async fn examine(config: &SqliteConfig, lanes: Lanes, uses_redis: bool) -> Vec<Check> {
    let path = config.path.clone();
    let recorded = tokio::task::spawn_blocking(move || recorded(&path)).await.unwrap_or_else(|error| Err(error.into()));
    let (file, schema) = match recorded {
        Ok(settings) if settings.schema() == 0 => {
            let fact = format!("{} does not exist yet, or has no tables", config.path.display());
            (
                vec![Finding::warning(fact, "run `seawall serve`, which makes them, or correct sqlite.path")],
                Some(vec![]),
            )
        }
        Ok(settings) => (vec![], Some(settings.findings(lanes, uses_redis))),
        Err(error) => {
            let mend = "correct sqlite.path, or make its folder and let this user write there";
            (vec![Finding::problem(format!("{error:#}"), mend)], None)
        }
    };
    vec![Check { name: NAME, findings: Some(file) }, Check { name: "schema version", findings: schema }]
}

fn recorded(path: &Path) -> anyhow::Result<Settings> {
    if matches!(path.try_exists(), Ok(false)) && std::path::absolute(path)?.parent().is_some_and(Path::is_dir) {
        return Ok(Settings::default());
    }
    Ok(settings(&Opened::new(path, false)?.connection)?)
}
