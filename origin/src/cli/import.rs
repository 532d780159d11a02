//! `seawall import`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::HumanCount;

use crate::app::Core;
use crate::config::Config;
use crate::support::tasks::Tasks;
use crate::transfer::{self, Checked, DateOrder, Imported, Layout, Renamed, Rules, Skip, Source};

#[derive(clap::Args)]
pub struct Options {
    /// CSV or JSON Lines, with the columns ns,id,user[,at][,visitor][,reaction][,amount] for likes or ns,id,count for totals
    file: PathBuf,
    /// Check the file, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The namespace of every row, for a file that has no such column
    #[arg(long, value_name = "NAME")]
    ns: Option<String>,
    /// What the file calls a column, as in id=post_id. Repeat it, or use commas
    #[arg(long = "column", value_name = "OURS=THEIRS", value_delimiter = ',')]
    renamed: Vec<Renamed>,
    /// Pass over the rows in which this column is set, as in deleted_at, or has a value, as in status=deleted
    #[arg(long = "skip-if", value_name = "COLUMN[=VALUE]")]
    skip: Option<Skip>,
    /// The ids are addresses of pages: turn them into the button's default subjects
    #[arg(long)]
    addresses: bool,
    /// How to read dates like 03/04/2024, where no other date in the file settles it
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Take ids and users in CSV exactly as they stand, even "a ", "'=a" and "1.2E+18"
    #[arg(long)]
    verbatim: bool,
}

pub async fn run(
    config: &Config,
    Options { file: path, dry_run, ns, renamed, skip, addresses, date_order, verbatim }: Options,
) -> anyhow::Result<()> {
    let layout = Layout { namespaces: &config.namespaces, ns, renamed, skip };
    let rules = Rules { layout, addresses, date_order, verbatim, now: jiff::Timestamp::now() };
    let (mut source, checked) =
        open_and_check(&path, rules).with_context(|| format!("nothing was imported from {}", path.display()))?;
    checked.notes.iter().for_each(|note| eprintln!("{note}"));
    if dry_run {
        println!(
            "The file can be imported. Likes: {}. Totals: {}.\n{}",
            HumanCount(checked.likes),
            HumanCount(checked.totals),
            checked.spread
        );
        return Ok(());
    }

    let core = Core::connect_now(config).await?;
    let mut rolling_up = Tasks::default();
    rolling_up.spawn(core.committer.roll_up.clone().run());
    let bar = super::progress_bar("Importing {wide_bar} {human_pos}/{human_len} rows, {eta} left");
    bar.set_length(checked.likes + checked.totals);
    let imported = transfer::import(&core.committer, &mut source, &checked, &|rows| bar.inc(rows)).await;
    bar.finish_and_clear();
    let stopped = || format!("stopped after {} rows, and is safe to run again", HumanCount(bar.position()));
    report(&checked, &imported.with_context(stopped)?, core.ledger.breaker().store);
    Ok(())
}

fn open_and_check<'a>(path: &Path, rules: Rules<'a>) -> anyhow::Result<(Source<'a, File>, Checked)> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is read twice, so it must be a file and not a pipe or a folder");
    let mut source = Source { file: File::open(path)?, rules };
    let bar = super::progress_bar("Checking {wide_bar} {bytes}/{total_bytes}, {eta} left");
    bar.set_length(metadata.len());
    let checked = transfer::check(&mut source, &|bytes| bar.set_position(bytes));
    bar.finish_and_clear();
    Ok((source, checked?))
}

fn report(checked: &Checked, imported: &Imported, ledger: &str) {
    if checked.likes > 0 || checked.totals == 0 {
        let present = checked.likes - imported.new_likes - imported.unliked - imported.passed_over;
        let [new, present, unliked] = [imported.new_likes, present, imported.unliked].map(HumanCount);
        println!("Likes: {new} new, {present} already there, {unliked} since unliked.");
    }
    if imported.passed_over > 0 {
        println!("Likes of banned or erased users: {} passed over.", HumanCount(imported.passed_over));
    }
    if checked.totals > 0 {
        println!("Totals: {} set.", HumanCount(checked.totals));
    }
    if !imported.is_in_redis {
        eprintln!("{ledger} has it all. Redis follows once an origin is running and can reach it.");
    }
}
