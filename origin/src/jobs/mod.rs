//! Moderation, and the other work that grows with the data. A job is stored in the Ledger, and one origin at a time takes
//! it through short steps, each of which is harmless to repeat.

mod runner;
mod steps;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use tokio::sync::Notify;

use crate::commit::Committer;
use crate::ledger::{Ledger, StoredJob};
use crate::likes::Drain;
use crate::model::format::subject_name;
use crate::model::{Job, Made, Ruling, Selection, Via, Work};
use crate::support::{StoreResult, clock};

/// A call covers the versions up to this far beyond it, since an origin's clock may be ahead of the Ledger's.
const CLOCK_LEAD: Duration = Duration::from_secs(1);
const MOST_RUNNING: u64 = 100_000;
const DRAIN_PATIENCE: Duration = Duration::from_secs(30);
const LIKES_PER_PAGE: usize = 5_000;

/// What an operator can ask for.
pub enum Call {
    Merge { alias: Subject, into: Subject },
    RemoveSubject(Subject),
    RollBack(Selection),
    Ban(User),
    Erase(User),
}

impl Call {
    pub fn describe(user: &User) -> String {
        format!("the {} {:?}", if user.is_visitor() { "visitor" } else { "user" }, user.name())
    }
}

/// For the log, which must not get a name that is being erased.
impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merge { alias, into } => write!(out, "merge {:?} into {:?}", subject_name(alias), into.id.as_str()),
            Self::RemoveSubject(subject) => write!(out, "remove {:?}", subject_name(subject)),
            Self::Ban(user) => write!(out, "ban {}", Self::describe(user)),
            Self::Erase(_) => write!(out, "erase a user"),
            Self::RollBack(Selection { ns, id, made_us, visitors_only }) => {
                let whose = if *visitors_only { "visitors' likes" } else { "likes" };
                let place = id.as_ref().map_or(format!("in {ns}"), |id| format!("of {:?}", format!("{ns}:{id}")));
                let [from, to] = [made_us.start, made_us.end.saturating_sub(1)].map(clock::timestamp);
                write!(out, "roll back the {whose} {place} from {from} to {to}")
            }
        }
    }
}

pub struct Jobs {
    ledger: Arc<dyn Ledger>,
    committer: Arc<Committer>,
    drain: Drain,
    added: Notify,
}

impl Jobs {
    pub fn new(committer: Arc<Committer>, drain: Drain) -> Arc<Self> {
        Arc::new(Self { ledger: committer.ledger.clone(), committer, drain, added: Notify::new() })
    }

    /// Returns the job's id. After an error the call may hold in part, and must be repeated.
    pub async fn start(&self, call: Call) -> Result<String, Problem> {
        if self.ledger.count_running_jobs().await? >= MOST_RUNNING {
            return Err(Problem::unavailable(format!("{MOST_RUNNING} jobs are running, which is the limit")));
        }
        let facts = &self.committer.facts;
        let work = match self.checked(call).await? {
            Call::Merge { alias, into } => facts.set_alias(&alias, &into).await.map(|()| Work::Merge(alias))?,
            Call::RollBack(selection) => Work::Remove(selection),
            Call::Ban(user) => facts.set_ban(&user, true).await.map(|()| Work::Ban(user))?,
            Call::Erase(user) => facts.set_erased(&user, CLOCK_LEAD).await.map(|()| Work::Erase(user))?,
            Call::RemoveSubject(subject) => {
                let aliases = facts.aliases().clone();
                let bases = aliases.sources_of(&subject).iter().chain([&subject]).map(|each| (each.clone(), 0));
                self.committer.commit_bases(&Vec::from_iter(bases), Via::Moderation).await?;
                Work::Remove(Selection::all_of(&subject))
            }
        };
        Ok(self.add(work).await?)
    }

    /// Does here what another region has ruled. That region's own job cannot reach the likes that only this one has.
    pub async fn take_over(&self, made: &Made, ruling: Ruling, version: u64) -> StoreResult<()> {
        let facts = &self.committer.facts;
        let before = facts.refresh().await.map(|()| facts.aliases().clone())?;
        if !facts.merge_ruling(made, &ruling, version).await? {
            return Ok(());
        }
        let works = match ruling {
            // It may have replaced another alias, or closed a circle or opened one. Each region sends back the rulings
            // that it takes, so the last retelling comes after the last of them has learnt of the circle.
            Ruling::Alias(alias, _) => {
                let aliases = facts.aliases().clone();
                let retelling = aliases.end_of_circle(&alias).cloned().map(Work::Retell);
                let changed = BTreeSet::from_iter(aliases.changed_since(&before).cloned().chain([alias]));
                changed.into_iter().map(Work::Merge).chain(retelling).collect()
            }
            Ruling::Ban(user, is_banned) => Vec::from_iter(is_banned.then_some(Work::Ban(user))),
            Ruling::Erasure(user) => vec![Work::Erase(user)],
        };
        for work in works {
            self.add(work).await?;
        }
        Ok(())
    }

    /// How many likes a call would move or remove.
    pub async fn dry_run(&self, call: Call) -> Result<u64, Problem> {
        let call = self.checked(call).await?;
        self.drain.all(DRAIN_PATIENCE).await?;
        Ok(match call {
            Call::Merge { alias: subject, .. } | Call::RemoveSubject(subject) => {
                self.ledger.count_likes(&Selection::all_of(&subject)).await?
            }
            Call::RollBack(selection) => self.ledger.count_likes(&selection).await?,
            Call::Ban(user) | Call::Erase(user) => self.count_likes_of(&user).await?,
        })
    }

    pub async fn add(&self, work: Work) -> StoreResult<String> {
        let now_us = self.ledger.now_us().await?;
        let job = StoredJob::new(&Job::new(work, now_us), now_us);
        self.ledger.add_job(&job).await?;
        self.added.notify_one();
        Ok(job.id)
    }

    async fn checked(&self, mut call: Call) -> Result<Call, Problem> {
        let facts = &self.committer.facts;
        facts.refresh().await?;
        match &mut call {
            Call::Merge { alias, into } => facts.check_alias(alias, into).await?,
            // That would remove all the likes of a subject that the caller has not named.
            Call::RemoveSubject(subject) if let Some(target) = facts.aliases().target_of(subject) => {
                return Err(Problem::new(409, format!("it has been merged into \"{}\": remove that", target.id)));
            }
            Call::RollBack(Selection { ns, id: Some(id), .. }) => {
                *id = facts.aliases().resolve(&Subject { ns: ns.clone(), id: id.clone() }).id.clone();
            }
            _ => {}
        }
        Ok(call)
    }

    async fn count_likes_of(&self, user: &User) -> StoreResult<u64> {
        let (mut likes, mut before) = (0, None);
        loop {
            let mut page = self.ledger.likes_of(user, None, before.as_ref(), LIKES_PER_PAGE).await?;
            likes += page.len() as u64;
            let Some((subject, last)) = page.pop() else { return Ok(likes) };
            before = Some((subject, last.at_us));
        }
    }
}
