//! `seawall export`

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Context;

use crate::app::Core;
use crate::config::Config;
use crate::transfer::{self, Content, Format, Output};

const DRAIN_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// Print the imported totals, and not the likes
    #[arg(long)]
    base: bool,
    /// The form to print
    #[arg(long, default_value = "csv")]
    format: Format,
}

pub async fn run(config: &Config, Options { base, format }: Options) -> anyhow::Result<()> {
    let core = Core::connect_now(config).await?;
    if !base && let Err(error) = core.drain.all(DRAIN_PATIENCE).await {
        eprintln!("Likes that have not reached {} yet are left out, because {error}.", core.ledger.breaker().store);
    }
    match print(&core, if base { Content::Totals } else { Content::Likes }, format).await {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        result => result.context("the export is incomplete"),
    }
}

async fn print(core: &Core, content: Content, format: Format) -> anyhow::Result<()> {
    let (ledger, vocabulary) = (&*core.ledger, core.facts.vocabulary.clone());
    let bar = super::progress_bar("Exporting {wide_bar} {human_pos}/{human_len} rows, {eta} left");
    if io::stdout().is_terminal() {
        bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
    if !bar.is_hidden() {
        bar.set_length(transfer::expected_rows(ledger, content).await?);
    }
    let mut output = Output::start(io::stdout().lock(), format, content, vocabulary)?;
    transfer::export(ledger, &core.facts.aliases().clone(), content, &mut output, &|rows| bar.inc(rows)).await?;
    bar.finish_and_clear();
    Ok(output.finish()?)
}
