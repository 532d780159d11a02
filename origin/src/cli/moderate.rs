//! `seawall merge`, `remove`, `rollback`, `ban`, `unban`, `erase` and `user`

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use indicatif::HumanCount;
use jiff::Timestamp;
use seawall_shared::ids::{Namespace, Subject, User};

use crate::app::Core;
use crate::config::Config;
use crate::jobs::Call;
use crate::ledger::JobState;
use crate::likes::lists::{Lists, PageRequest};
use crate::likes::settle_user;
use crate::model::Selection;
use crate::support::Reported;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// After this long with no progress, the person is told what a job may be waiting for.
const HINT_AFTER: Duration = Duration::from_secs(15);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a subject an alias of another, and move its likes there
    Merge {
        #[command(flatten)]
        subject: Named,
        /// The id that it stands for from now on
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        into: String,
        #[command(flatten)]
        how: How,
    },
    /// Remove a subject's likes and its imported total
    Remove {
        #[command(flatten)]
        subject: Named,
        #[command(flatten)]
        how: How,
    },
    /// Remove the likes that were made between two times, as after a wave of bots
    Rollback {
        ns: String,
        /// Only this subject's
        id: Option<String>,
        /// Such as 2030-01-01T10:00:00Z
        #[arg(long, value_name = "TIME")]
        from: Timestamp,
        #[arg(long, value_name = "TIME")]
        to: Timestamp,
        /// Leave those of signed-in users
        #[arg(long)]
        visitors_only: bool,
        #[command(flatten)]
        how: How,
    },
    /// Remove a user's likes, and refuse their new ones
    Ban {
        #[command(flatten)]
        who: Who,
        #[command(flatten)]
        how: How,
    },
    /// Let a banned user like again
    Unban {
        #[command(flatten)]
        who: Who,
        #[command(flatten)]
        how: How,
    },
    /// Remove a user's likes, and their name from every store
    Erase {
        #[command(flatten)]
        who: Who,
        #[command(flatten)]
        how: How,
    },
    /// Print a user's likes, as JSON Lines
    User(Who),
}

#[derive(clap::Args)]
pub struct Named {
    ns: String,
    id: String,
}

#[derive(clap::Args)]
pub struct Who {
    user: String,
    /// The name is an anonymous visitor's
    #[arg(long)]
    visitor: bool,
}

#[derive(clap::Args)]
pub struct How {
    /// Say what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Who {
    fn parse(&self) -> anyhow::Result<User> {
        Ok(User::parse(&self.user, self.visitor)?)
    }
}

pub async fn run(config: &Config, command: Command) -> anyhow::Result<()> {
    let namespace = |name: &str| -> anyhow::Result<Namespace> {
        let declared = config.namespaces.get_key_value(name).map(|(ns, _)| ns.clone());
        declared.with_context(|| format!("the namespace {name:?} is not declared"))
    };
    let subject = |ns: &str, id: &str| anyhow::Ok(Subject::parse(namespace(ns)?.as_str(), id)?);
    let (call, How { dry_run }) = match command {
        Command::Merge { subject: Named { ns, id }, into, how } => {
            let (alias, into) = (subject(&ns, &id)?, subject(&ns, &into)?);
            let fits = config.namespaces[&into.ns].id_pattern.iter().all(|pattern| pattern.matches(into.id.as_str()));
            ensure!(fits, "--into does not match namespaces.{ns}.id_pattern");
            (Call::Merge { alias, into }, how)
        }
        Command::Remove { subject: Named { ns, id }, how } => (Call::RemoveSubject(subject(&ns, &id)?), how),
        Command::Rollback { ns, id, from, to, visitors_only, how } => {
            (Call::RollBack(Selection::between(namespace(&ns)?, id.as_deref(), from..=to, visitors_only)?), how)
        }
        Command::Ban { who, how } => (Call::Ban(who.parse()?), how),
        Command::Erase { who, how } => (Call::Erase(who.parse()?), how),
        Command::Unban { who, how } => return unban(&who.parse()?, &*Core::connect_now(config).await?, how).await,
        Command::User(who) => return print_likes(&who.parse()?, &*Core::connect_now(config).await?).await,
    };
    let (core, described) = (Core::connect_now(config).await?, call.to_string());
    if dry_run {
        println!("This would {described}. Likes: {}.", HumanCount(core.jobs.dry_run(call).await?));
        return Ok(());
    }
    let job = core.jobs.start(call).await?;
    eprintln!("Job {job} will {described}. The origins go on with it if this command is stopped.");
    // This process does the work itself, unless an origin has taken it.
    let mut background = core.background_work(false);
    background.spawn(core.jobs.clone().run());
    let done = follow(&core, &job).await?;
    core.committer.roll_up.catch_up().await?;
    println!("Done. Rows: {}.", HumanCount(done));
    Ok(())
}

async fn follow(core: &Core, id: &str) -> anyhow::Result<u64> {
    let (bar, mut has_hinted) = (super::progress_bar("{spinner} {human_pos} rows, {per_sec}"), false);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let Ok(job) = core.ledger.job(id).await.reported("following the job") else { continue };
        let job = job.context("the job is gone")?;
        bar.set_position(job.done);
        match job.state {
            JobState::Running if !has_hinted && bar.elapsed() > HINT_AFTER && core.live.is_shared() => {
                bar.suspend(|| eprintln!("The job needs a running origin and Redis to begin and to end."));
                has_hinted = true;
            }
            JobState::Running => {}
            JobState::Failed => bail!("the job has failed, since an origin of another release could not read it"),
            JobState::Done => {
                bar.finish_and_clear();
                return Ok(job.done);
            }
        }
    }
}

async fn unban(user: &User, core: &Core, How { dry_run }: How) -> anyhow::Result<()> {
    core.facts.ensure_fresh().await?;
    let who = Call::describe(user);
    match (core.facts.is_banned(user), dry_run) {
        (false, _) => println!("There is no ban of {who}."),
        (true, true) => println!("This would lift the ban of {who}."),
        (true, false) => core.facts.set_ban(user, false).await.map(|()| println!("Lifted the ban of {who}."))?,
    }
    Ok(())
}

async fn print_likes(user: &User, core: &Core) -> anyhow::Result<()> {
    settle_user(&core.drain, user).await?;
    let (lists, mut page) =
        (Lists { ledger: &*core.ledger, facts: &core.facts }, PageRequest { limit: 1_000, cursor: None });
    loop {
        let likes;
        (likes, page.cursor) = lists.likes_of(user, &page).await?;
        for like in likes {
            writeln!(std::io::stdout(), "{}", serde_json::to_string(&like)?)?;
        }
        if page.cursor.is_none() {
            return Ok(());
        }
    }
}
