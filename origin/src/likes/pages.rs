//! Feed pages that wait together share their trips to the stores for their viewers' own likes, as they do for their counts.

use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::register::Register;
use tokio::sync::oneshot;

use crate::ledger::{LikeTable, Purpose};
use crate::live::{LiveLikes, Member};
use crate::support::batcher::{Batcher, Bounds, MOST_STALL};
use crate::support::{StoreError, StoreResult};

/// A page that is late is not dropped, since one that the LiveTier has not answered goes on to the Ledger.
const BOUNDS: Bounds = Bounds {
    batch_weight: 1_024,
    queue_weight: 32_768,
    batches_at_once: 32,
    most_stall: MOST_STALL,
    overdue_after: Duration::MAX,
};

type Pairs = Vec<(Subject, User)>;
type Page<T> = (Pairs, oneshot::Sender<StoreResult<Vec<T>>>);

pub struct Pages {
    pub(super) members: Reads<StoreResult<Member>>,
    pub(super) registers: Reads<Option<Register>>,
}

impl Pages {
    pub fn new(live: Arc<dyn LiveLikes>, ledger: Arc<dyn LikeTable>) -> Self {
        let (store, members) = (ledger.breaker().store, move |pairs: Pairs| {
            let live = live.clone();
            async move { Ok(live.members(&pairs).await) }
        });
        let registers = move |pairs: Pairs| {
            let ledger = ledger.clone();
            async move { ledger.registers(Purpose::Counts, &pairs).await }
        };
        Self { members: Reads::new("Redis", members), registers: Reads::new(store, registers) }
    }
}

/// One kind of read, which gives a `T` for each pair.
pub struct Reads<T> {
    store: &'static str,
    queue: Arc<Batcher<Page<T>>>,
}

impl<T: Send + 'static> Reads<T> {
    fn new<F>(store: &'static str, read: impl Fn(Pairs) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = StoreResult<Vec<T>>> + Send + 'static,
    {
        let queue = Batcher::new(BOUNDS, move |mut pages: Vec<Page<T>>| {
            pages.retain(|(_, reply)| !reply.is_closed());
            let sizes = Vec::from_iter(pages.iter().map(|(pairs, _)| pairs.len()));
            let mut pairs = Vec::with_capacity(sizes.iter().sum());
            pages.iter_mut().for_each(|(its_pairs, _)| pairs.append(its_pairs));
            let answers = (!pages.is_empty()).then(|| read(pairs));
            async move {
                let Some(answers) = answers else { return };
                let mut answers = answers.await.map(Vec::into_iter);
                for ((_, reply), size) in pages.into_iter().zip(sizes) {
                    _ = reply.send(answers.as_mut().map(|all| all.take(size).collect()).map_err(|error| error.clone()));
                }
            }
        });
        Self { store, queue }
    }

    /// The trip starts after this call does.
    pub async fn read(&self, pairs: Pairs) -> StoreResult<Vec<T>> {
        let ((reply, answers), weight) = (oneshot::channel(), pairs.len());
        _ = self.queue.push((pairs, reply), weight);
        answers.await.unwrap_or(Err(StoreError::Busy(self.store)))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn pages_share_a_trip_and_each_gets_its_own_answers() {
        let reads = Reads::new("a store", |pairs: Pairs| async move {
            Ok(Vec::from_iter(pairs.iter().map(|(subject, _)| format!("{} of {}", subject.id, pairs.len()))))
        });
        let pair = |id: &&str| (Subject::parse("posts", id).unwrap(), User::parse("ann", false).unwrap());
        let pages = [&["a", "b"][..], &[], &["c"]].map(|ids| reads.read(ids.iter().map(pair).collect()));
        let answers = Vec::from_iter(join_all(pages).await.into_iter().map(Result::unwrap));
        assert_eq!(answers, [&["a of 3", "b of 3"][..], &[], &["c of 3"]]);
    }
}
