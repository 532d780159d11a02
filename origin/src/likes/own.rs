//! Whether a user likes a subject. Nothing here is cached in memory, so a like shows at once.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;

use super::{Loader, Pages, Said};
use crate::facts::Facts;
use crate::ledger::{LikeTable, Purpose};
use crate::live::{Doubts, LiveLikes, Member};
use crate::support::{Reported, StoreResult};

const LEDGER_WAIT: Duration = Duration::from_millis(1_200);

pub struct OwnLikes {
    pub live: Arc<dyn LiveLikes>,
    pub ledger: Arc<dyn LikeTable>,
    pub doubts: Arc<Doubts>,
    pub facts: Arc<Facts>,
    pub loader: Loader,
    pub pages: Pages,
}

impl OwnLikes {
    pub async fn read(&self, mut pairs: Vec<(Subject, User)>) -> Vec<Result<Said, Problem>> {
        let aliases = self.facts.aliases().clone();
        for (subject, _) in &mut pairs {
            if let Some(target) = aliases.target_of(subject) {
                *subject = target.clone();
            }
        }
        let stored = |sought: Vec<_>| async move { self.ledger.registers(Purpose::Counts, &sought).await };
        let registers = self.complete(&pairs, self.live.members(&pairs).await, stored).await;
        registers.into_iter().map(|register| Ok(register?.and_then(Register::said))).collect()
    }

    /// For a feed page, whose subjects are no aliases.
    pub async fn of_page(&self, subjects: &[Subject], viewer: &User) -> Vec<Result<Option<Register>, Problem>> {
        let pairs = Vec::from_iter(subjects.iter().map(|subject| (subject.clone(), viewer.clone())));
        let members = if self.live.is_shared() { self.pages.members.read(pairs.clone()).await.ok() } else { None };
        let members = match members {
            Some(members) => members,
            None => self.live.members(&pairs).await,
        };
        self.complete(&pairs, members, |sought| self.pages.registers.read(sought)).await
    }

    /// Asks the Ledger where the LiveTier's word is not enough.
    async fn complete<F: Future<Output = StoreResult<Vec<Option<Register>>>>>(
        &self,
        pairs: &[(Subject, User)],
        members: Vec<StoreResult<Member>>,
        ask_ledger: impl FnOnce(Vec<(Subject, User)>) -> F,
    ) -> Vec<Result<Option<Register>, Problem>> {
        let (mut answers, mut open) = (Vec::with_capacity(pairs.len()), Vec::new());
        for ((subject, user), member) in pairs.iter().zip(members) {
            let lane = self.live.lanes().of_user(user);
            if self.live.is_shared() && member.as_ref().is_ok_and(|member| !member.loaded) {
                self.loader.warm((subject.clone(), lane));
            }
            let member = member.unwrap_or_default();
            if !member.loaded || self.doubts.cover(subject, lane) {
                open.push((answers.len(), member));
            }
            answers.push(Ok(member.register));
        }
        if open.is_empty() {
            return answers;
        }

        // The LiveTier was read first: what it lacked then, the Ledger had by then.
        let stored = ask_ledger(open.iter().map(|(index, _)| pairs[*index].clone()).collect());
        let stored = self.ledger.breaker().within(LEDGER_WAIT, stored).await.reported("reading own likes");
        for (position, (index, member)) in open.into_iter().enumerate() {
            match &stored {
                Ok(stored) => answers[index] = Ok(stored[position].max(member.register)),
                Err(_) if member.loaded || member.register.is_some() => {}
                Err(error) => answers[index] = Err(error.clone().into()),
            }
        }
        answers
    }
}
