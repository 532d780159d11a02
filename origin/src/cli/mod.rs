//! The `seawall` command.

mod consume;
mod copy;
mod demo;
mod doctor;
mod export;
mod import;
mod init;
mod migrate;
mod moderate;
mod reconcile;
mod reload;
mod running;
mod serve;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, Subcommand};
use tracing::Level;

use self::reload::Reloader;
use crate::config::{Config, ConfigFile, LogConfig, LogFormat, LogLevel};
use crate::stores::sqlite;

/// For a consumer to leave its group, which a frozen broker would drag out.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// Likes and hot reads that stay up, and exact, when one post goes viral.
#[derive(Parser)]
#[command(name = "seawall", version)]
struct CommandLine {
    /// The configuration file. A variable such as SEAWALL__SERVER__LISTEN overrides its key.
    #[arg(long, global = true, env = "SEAWALL_CONFIG", default_value = "seawall.toml", value_name = "FILE")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented configuration file, with fresh secrets
    Init(init::Options),
    /// Serve a demo feed and the dashboard from SQLite, with no config and no server
    Demo(demo::Options),
    /// Run the origin, until SIGTERM or Ctrl-C. SIGHUP reloads the config
    Serve,
    /// Run only a member of the Kafka consumer group, until SIGTERM or Ctrl-C
    Consume,
    /// Create or upgrade the tables, or switch Redis on or off
    Migrate(migrate::Options),
    /// Check the stores and the clocks, and say how to mend what is wrong
    Doctor,
    /// Print a user's token, for trying the API
    Token(token::Options),
    /// Compare Redis with the database and counts with rows, and mend what differs
    Reconcile(reconcile::Options),
    /// Add likes or totals from a file, without overriding a live like or unlike
    Import(import::Options),
    /// Print all likes, or the imported totals, in a form that import reads
    Export(export::Options),
    /// Copy everything into another, empty deployment, and compare the two
    Copy(copy::Options),
    #[command(flatten)]
    Moderate(moderate::Command),
    /// Copy the SQLite file as it is at one moment, while the origin runs
    Backup {
        /// Where the copy goes. It must not exist yet
        file: PathBuf,
    },
}

pub fn run_command_line() -> ExitCode {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the async runtime");
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(run(CommandLine::parse()));
        runtime.shutdown_timeout(LAST_WAIT);
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("seawall: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(line: CommandLine) -> anyhow::Result<()> {
    // A server logs as it is configured to. A command that a person runs prints only warnings, as text.
    let server_config = || {
        let (file, config) = ConfigFile::open(&line.config)?;
        start_logging(&config.log);
        anyhow::Ok((config, Reloader::new(file)?))
    };
    let tool_config = || {
        Config::load(&line.config)
            .inspect(|_| start_logging(&LogConfig { level: LogLevel::Warn, format: LogFormat::Text }))
    };
    match line.command {
        Command::Init(options) => init::run(&line.config, options),
        Command::Demo(options) => demo::run(options).await,
        Command::Serve => {
            let (config, reloader) = server_config()?;
            serve::run(config, Some(reloader)).await
        }
        // A consumer uses nothing that can be reloaded, so SIGHUP does nothing to it.
        Command::Consume => consume::run(server_config()?.0).await,
        Command::Migrate(options) => migrate::run(&tool_config()?, options).await,
        Command::Doctor => doctor::run(&tool_config()?).await,
        Command::Token(options) => token::run(&tool_config()?, options),
        Command::Reconcile(options) => reconcile::run(&tool_config()?, options).await,
        Command::Import(options) => import::run(&tool_config()?, options).await,
        Command::Export(options) => export::run(&tool_config()?, options).await,
        Command::Copy(options) => copy::run(&tool_config()?, options).await,
        Command::Moderate(command) => moderate::run(&tool_config()?, command).await,
        Command::Backup { file } => {
            let config =
                tool_config()?.sqlite.context("`seawall backup` is for SQLite: back MySQL up with its own tools")?;
            sqlite::backup(&config, &file).await.map(|()| println!("Wrote {}.", file.display()))
        }
    }
}

fn start_logging(config: &LogConfig) {
    let level = match config.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let logger = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr);
    match config.format {
        LogFormat::Json => logger.json().flatten_event(true).init(),
        LogFormat::Text => logger.init(),
    }
}

/// A bar on standard error, which is drawn only on a terminal.
fn progress_bar(template: &str) -> indicatif::ProgressBar {
    let style =
        indicatif::ProgressStyle::with_template(template).unwrap_or_else(|_| indicatif::ProgressStyle::default_bar());
    indicatif::ProgressBar::no_length().with_style(style)
}
