//! What the roll-up makes of some subjects' slices, with their bases, aliases and weights.

use seawall_shared::ids::Subject;

use crate::facts::Facts;
use crate::ledger::{AddedUp, Ledger, Purpose, Scored, Sum, Summary};
use crate::model::Tally;
use crate::support::{StoreResult, clock};

#[derive(Default)]
pub struct Summaries<'a> {
    /// A subject that has nothing to add up is left out.
    pub each: Vec<(&'a Subject, Summary)>,
    /// The aliases that still have rows.
    pub unmerged: Vec<&'a Subject>,
}

pub async fn summarise<'a>(ledger: &dyn Ledger, facts: &Facts, subjects: &[&'a Subject]) -> StoreResult<Summaries<'a>> {
    facts.ensure_fresh().await?;
    let (aliases, mut summaries) = (facts.aliases().clone(), Summaries::default());
    let needs_bases = |subject: &Subject| {
        aliases.target_of(subject).is_some()
            || !aliases.sources_of(subject).is_empty()
            || facts.weights(&subject.ns).is_some()
    };
    let with_bases = subjects.iter().copied().filter(|subject| needs_bases(subject));
    let with_bases = Vec::from_iter(with_bases.flat_map(|subject| aliases.sources_of(subject).iter().chain([subject])));
    let bases = if with_bases.is_empty() {
        Default::default()
    } else {
        ledger.counts(Purpose::Background, &with_bases).await?
    };
    let base_of = |subject: &Subject| bases.get(subject).map_or(0, |stored| stored.base as i64);

    let (mut sums, now_us) = (ledger.sums(subjects).await?, clock::now_us());
    for &subject in subjects {
        let Some(mut sum) = sums.remove(subject).or_else(|| needs_bases(subject).then(AddedUp::default)) else {
            continue;
        };
        let mut moved_base = aliases.sources_of(subject).iter().map(base_of).sum::<i64>();
        if aliases.target_of(subject).is_some() {
            summaries.unmerged.extend((sum.members > 0).then_some(subject));
            (sum, moved_base) = (AddedUp { revision: sum.revision, ..AddedUp::default() }, -base_of(subject));
        }
        let AddedUp { mut tally, mut buckets, revision, .. } = sum;
        buckets.age(now_us);
        let sum = Sum { likes: tally.likes + moved_base, revision };
        let scored = facts.weights(&subject.ns).map(|weights| {
            tally.likes = sum.likes + base_of(subject);
            let score = |tally: &Tally| tally.score(&weights);
            Scored {
                count: tally.count(),
                score: (tally.likes > 0).then(|| score(&tally)),
                ranks: buckets.ranks(now_us, score),
            }
        });
        summaries
            .each
            .push((subject, Summary { sum, ranks: buckets.ranks(now_us, |tally| tally.likes), buckets, scored }));
    }
    Ok(summaries)
}
