//! Whether a user likes a subject. Nothing here is cached in memory, so a like shows at once.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use tokio::sync::oneshot;

use super::{Loader, Said};
use crate::facts::Facts;
use crate::ledger::{LikeTable, Purpose};
use crate::live::{Doubts, LiveLikes, Member};
use crate::support::batcher::{Batcher, Bounds, MOST_STALL};
use crate::support::{Reported, StoreResult};

const LEDGER_WAIT: Duration = Duration::from_millis(1_200);
/// No page is dropped, since the Ledger would then get it.
const PAGES: Bounds =
    Bounds { batch_weight: 1_024, queue_weight: 32_768, batches_at_once: 32, most_stall: MOST_STALL, overdue_after: Duration::MAX };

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
        let registers = self.complete(&pairs, self.live.members(&pairs).await).await;
        registers.into_iter().map(|register| Ok(register?.and_then(Register::said))).collect()
    }

    /// For a feed page, whose subjects are no aliases.
    pub async fn of_page(&self, subjects: &[Subject], viewer: &User) -> Vec<Result<Option<Register>, Problem>> {
        let pairs = Vec::from_iter(subjects.iter().map(|subject| (subject.clone(), viewer.clone())));
        let members = match self.live.is_shared().then(|| self.pages.join(pairs.clone())).flatten() {
            Some(members) => members.await.unwrap_or_else(|_| vec![Ok(Member::default()); pairs.len()]),
            None => self.live.members(&pairs).await,
        };
        self.complete(&pairs, members).await
    }

    /// Asks the Ledger where the LiveTier's word is not enough.
    async fn complete(
        &self,
        pairs: &[(Subject, User)],
        members: Vec<StoreResult<Member>>,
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

type Page = (Vec<(Subject, User)>, oneshot::Sender<Vec<StoreResult<Member>>>);

/// Feed pages that wait together share their trips to the LiveTier, as they do for their counts.
pub struct Pages(Arc<Batcher<Page>>);

impl Pages {
    pub fn new(live: Arc<dyn LiveLikes>) -> Self {
        Self(Batcher::new(PAGES, move |mut pages: Vec<Page>| {
            let live = live.clone();
            async move {
                let sizes = Vec::from_iter(pages.iter().map(|(pairs, _)| pairs.len()));
                let mut pairs = Vec::with_capacity(sizes.iter().sum());
                pages.iter_mut().for_each(|(its_pairs, _)| pairs.append(its_pairs));
                let mut members = live.members(&pairs).await.into_iter();
                for ((_, reply), size) in pages.into_iter().zip(sizes) {
                    _ = reply.send(members.by_ref().take(size).collect());
                }
            }
        }))
    }

    /// `None` if too many are waiting.
    fn join(&self, pairs: Vec<(Subject, User)>) -> Option<oneshot::Receiver<Vec<StoreResult<Member>>>> {
        let ((reply, members), weight) = (oneshot::channel(), pairs.len());
        self.0.push((pairs, reply), weight).ok().map(|()| members)
    }
}
