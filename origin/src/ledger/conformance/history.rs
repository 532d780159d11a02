//! Merges, replays and forgetting in a random order, beside a model that is only a map.

use std::collections::BTreeMap;

use super::*;

#[derive(Default)]
struct Model {
    rows: BTreeMap<(Subject, User), Change>,
    forgotten: u64,
}

impl Model {
    fn merge(&mut self, (subject, mut change): Write, is_replay: bool) {
        let key = (subject, change.user.clone());
        match self.rows.get(&key) {
            Some(old) if old.register >= change.register => return,
            Some(old) if old.register.liked() && change.register.liked() => change.at_us = old.at_us,
            None if is_replay && change.register.version() <= self.forgotten => return,
            _ => {}
        }
        self.rows.insert(key, change);
    }

    /// Each slice that has rows, with them in the order of a page.
    fn slices(&self) -> BTreeMap<Slice, Vec<Change>> {
        let rows = self.rows.iter().map(|((subject, user), row)| ((subject.clone(), lane_of(user)), row.clone()));
        let mut slices = crate::support::grouped(rows);
        slices.values_mut().for_each(|rows| rows.sort_by_key(|row| row.user.is_visitor()));
        slices
    }
}

pub async fn a_random_history_matches_a_model(ledger: &dyn Tested) {
    let (mut random, mut model) = (fastrand::Rng::with_seed(7), Model::default());
    let ids = &AWKWARD[8..13];
    let fans = [neighbours(12), AWKWARD.map(user).into(), AWKWARD.map(visitor).into()].concat();
    let subjects: Vec<_> = ids.iter().map(|id| post(id)).collect();
    let pairs: Vec<_> =
        subjects.iter().flat_map(|subject| fans.iter().map(|fan| (subject.clone(), fan.clone()))).collect();

    for step in 1..=60 {
        let is_replay = random.u8(..4) == 0;
        let writes = (0..random.usize(1..120)).map(|_| {
            let value = if random.bool() { Value::PLAIN } else { Value::new(random.u8(..3), random.u8(1..4)) };
            let register = Register::new(random.u8(..3) > 0, random.u64(step / 2..step + 3)).with(value);
            write(ids[random.usize(..ids.len())], &fans[random.usize(..fans.len())], register)
        });
        let writes: Vec<_> = writes.collect();
        ledger.merge(&groups(&writes), Merging { is_replay, ..Merging::in_background() }).await.unwrap();
        writes.into_iter().for_each(|write| model.merge(write, is_replay));

        if step % 7 == 0 {
            let listed = ledger.tombstones(step - 3, 10_000).await.unwrap();
            model.forgotten =
                listed.iter().map(|(_, change)| change.register.version()).fold(model.forgotten, u64::max);
            model.rows.retain(|_, row| row.register.liked() || row.register.version() > step - 3);
            ledger.forget_up_to(step - 3).await;
        }
        let expected: Vec<_> = pairs.iter().map(|pair| model.rows.get(pair).map(|row| row.register)).collect();
        assert_eq!(ledger.registers(Purpose::Likes, &pairs).await.unwrap(), expected, "at step {step}");
    }

    assert!(model.forgotten > 0);
    let counts = ledger.counts(Purpose::Counts, &Vec::from_iter(&subjects)).await.unwrap();
    for (slice, rows) in model.slices() {
        assert_eq!(ledger.page(&slice, None, 99).await.unwrap(), rows);
        assert!(counts[&slice.0].slices.contains(&(slice.1, tally(rows.iter().map(|row| row.register)))), "{slice:?}");
    }
    assert_eq!(ledger.miscounted(&subjects).await, []);
}
