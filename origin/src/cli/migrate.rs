//! `seawall migrate`

use indicatif::ProgressBar;

use crate::config::Config;
use crate::ledger::SCHEMA_VERSION;
use crate::upgrade::{self, Migrated, Progress};

#[derive(clap::Args)]
pub struct Options {
    /// Switch the database to being used with Redis, or without. Stop every origin first, and keep [redis] in the config
    #[arg(long, value_name = "STATE")]
    redis: Option<Switch>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

pub async fn run(config: &Config, Options { redis }: Options) -> anyhow::Result<()> {
    let bar = super::progress_bar("{wide_bar} {human_pos}/{human_len}, {eta} left");
    let migrated = upgrade::migrate(config, &bar).await;
    bar.finish_and_clear();
    let Migrated { found, taken_over } = migrated?;
    match found >= SCHEMA_VERSION {
        true => println!("The schema is up to date, at version {found}."),
        false => println!("Migrated the schema from version {found} to {SCHEMA_VERSION}."),
    }
    if taken_over > 0 {
        println!("Took over {taken_over} operation{} from format 1 outboxes.", if taken_over == 1 { "" } else { "s" });
    }
    let (switched, now) = match redis {
        None => return Ok(()),
        Some(Switch::On) => (upgrade::switch_redis_on(config, &bar).await, "with Redis."),
        Some(Switch::Off) => {
            (upgrade::switch_redis_off(config, &bar).await, "without Redis. Remove [redis] and [kafka].")
        }
    };
    bar.finish_and_clear();
    switched.map(|()| println!("The database is now used {now}"))
}

impl Progress for ProgressBar {
    fn step(&self, name: &str) {
        self.finish_and_clear();
        eprintln!("{name}...");
        self.reset();
    }

    fn count(&self, done: u64, all: Option<u64>) {
        self.set_length(all.unwrap_or(done));
        self.set_position(done);
    }
}
