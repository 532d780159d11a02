//! Whether a user likes a subject. Nothing here is cached in memory, so a like shows at once.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;

use super::{Loader, Said};
use crate::facts::Facts;
use crate::ledger::{LikeTable, Purpose};
use crate::live::{Doubts, LiveLikes};
use crate::support::Reported;

const LEDGER_WAIT: Duration = Duration::from_millis(1_200);

pub struct OwnLikes {
    pub live: Arc<dyn LiveLikes>,
    pub ledger: Arc<dyn LikeTable>,
    pub doubts: Arc<Doubts>,
    pub facts: Arc<Facts>,
    pub loader: Loader,
}

impl OwnLikes {
    pub async fn read(&self, pairs: Vec<(Subject, User)>) -> Vec<Result<Said, Problem>> {
        self.registers(pairs).await.into_iter().map(|register| Ok(register?.and_then(Register::said))).collect()
    }

    pub async fn registers(&self, mut pairs: Vec<(Subject, User)>) -> Vec<Result<Option<Register>, Problem>> {
        let aliases = self.facts.aliases().clone();
        for (subject, _) in &mut pairs {
            if let Some(target) = aliases.target_of(subject) {
                *subject = target.clone();
            }
        }
        let (mut answers, mut open) = (Vec::with_capacity(pairs.len()), Vec::new());
        for ((subject, user), member) in pairs.iter().zip(self.live.members(&pairs).await) {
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
        let sought: Vec<_> = open.iter().map(|(index, _)| pairs[*index].clone()).collect();
        let stored = self.ledger.registers(Purpose::Counts, &sought);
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
