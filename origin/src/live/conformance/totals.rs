//! Cached totals and their tickets.

use super::*;
use crate::live::Begun;

pub async fn the_latest_ticket_wins(tier: Tier<'_>) {
    let subjects: Vec<_> = awkward_names().iter().map(post).collect();
    let total = |subject: &Subject, mark: u8| [&[mark, 0], subject.id.as_str().as_bytes()].concat();
    let store = async |begun: &[Begun], mark| {
        let totals = subjects.iter().zip(begun).map(|(subject, begun)| (subject, begun.ticket, total(subject, mark)));
        assert_eq!(all(tier.store_totals(&totals.collect::<Vec<_>>()).await).len(), subjects.len());
        all(tier.totals(&subjects.iter().collect::<Vec<_>>()).await)
    };
    let totals = |mark| subjects.iter().map(|subject| held(tier, Some(total(subject, mark)))).collect::<Vec<_>>();

    let earlier = all(tier.begin_totals(&subjects, false).await);
    let later = all(tier.begin_totals(&subjects, false).await);
    assert!(later.iter().all(|begun| begun.total.is_none()));
    assert_eq!(store(&later, 255).await, totals(255));
    assert_eq!(store(&earlier, 1).await, totals(255));
    let last = all(tier.begin_totals(&subjects, true).await);
    assert_eq!(last.iter().map(|begun| begun.total.clone()).collect::<Vec<_>>(), totals(255));
    assert_eq!(store(&last, b'9').await, totals(b'9'));
}

pub async fn a_fence_keeps_out_earlier_tickets(tier: Tier<'_>) {
    let subject = post(1);
    let begin = async |fence| one(tier.begin_totals(std::slice::from_ref(&subject), fence).await);
    let store = async |begun: Begun| {
        one(tier.store_totals(&[(&subject, begun.ticket, vec![1])]).await);
        one(tier.totals(&[&subject]).await)
    };
    let earlier = begin(false).await;
    assert_eq!(begin(true).await.total, None);
    assert_eq!(store(earlier).await, None);
    assert_eq!(store(begin(false).await).await, held(tier, Some(vec![1])));
}
