//! The cases of [`LikeTable`](crate::ledger::LikeTable).

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use seawall_shared::ids::Namespace;
use tokio::time::Instant;

use super::*;
use crate::ledger::{Hints, LikeRow, SliceRows};
use crate::model::{Repair, Selection};
use crate::support::clock;

pub async fn the_higher_version_wins_then_the_unlike_then_the_value(ledger: &dyn Tested) {
    let rising = [like(7), reaction(7, 0, 255), reaction(7, 255, 1), unlike(7), like(8), unlike(1 << 52)];
    for (pair, &[lower, higher]) in rising.array_windows().enumerate() {
        let id = pair.to_string();
        ledger.apply(&[by(&id, "ann", lower), by(&id, "bob", higher)]).await;
        ledger.apply(&[by(&id, "ann", higher), by(&id, "bob", lower)]).await;
        let asked = [user("ann"), visitor("ann"), user("bob"), user("ann")].map(|user| (post(&id), user));
        let found = ledger.registers(Purpose::Likes, &asked).await.unwrap();
        assert_eq!(found, [Some(higher), None, Some(higher), Some(higher)]);
        assert_eq!(ledger.stored(&id).await.sum.likes, 2 * i64::from(higher.liked()));
    }
}

pub async fn a_page_is_found_however_much_its_viewer_has_clicked(ledger: &dyn Tested) {
    ledger.apply(&[by("x", "ann", like(1)), by("y", "ann", unlike(2)), write("z", &visitor("ann"), like(3))]).await;
    let page = ["x", "y", "z"].map(|id| (post(id), user("ann")));
    for others in [0, 22, 500] {
        ledger.apply(&Vec::from_iter((0..others).map(|id| by(&id.to_string(), "ann", like(1))))).await;
        assert_eq!(ledger.registers(Purpose::Counts, &page).await.unwrap(), [Some(like(1)), Some(unlike(2)), None]);
    }
    // Pages are read together, and two may be of one viewer.
    let pages = [page.clone(), ["x", "y", "z"].map(|id| (post(id), visitor("ann"))), page].concat();
    let (hers, theirs) = ([Some(like(1)), Some(unlike(2)), None], [None, None, Some(like(3))]);
    assert_eq!(ledger.registers(Purpose::Counts, &pages).await.unwrap(), [hers, theirs, hers].concat());
}

pub async fn a_merge_tells_what_each_change_met(ledger: &dyn Tested) {
    ledger.apply(&[by("a", "ann", like(5))]).await;
    let writes = [unlike(4), unlike(6), like(7), like(8)].map(|register| by("a", "ann", register));
    let merged = ledger.apply(&[&[by("b", "ann", unlike(1))], &writes[..]].concat()).await;
    assert_eq!((&merged[0].previous[..], merged[0].tally.likes), (&[None][..], 0));
    assert_eq!(merged[1].previous, [like(5), like(5), unlike(6), like(7)].map(Some));
    assert_eq!((&merged[1].applied, merged[1].tally.likes), (&groups(&writes)[0], 1));
    // The like has stood since version 7.
    let row = Change { user: user("ann"), register: like(8), at_us: 1_007 };
    assert_eq!(ledger.page(&slice("a", "ann"), None, 9).await.unwrap(), [row]);
}

pub async fn a_waiting_call_is_restamped(ledger: &dyn Tested) {
    const MINUTE_US: u64 = 60_000_000;
    let (soon, past) = (Some(Instant::now() + Duration::from_secs(600)), Some(Instant::now()));
    let now = clock::now_us();
    // However slow the store is, a click with this time has not waited.
    let prompt = now + 10 * MINUTE_US;
    let (ahead, clicked) = (now + 20 * MINUTE_US, now - MINUTE_US);
    // Each has the call, its time and its deadline; the version of the stored like; and what must stand.
    let cases = [
        ("waiting", unlike(5), prompt, soon, ahead, unlike(ahead + 1)),
        ("with a value", reaction(5, 1, 1), prompt, soon, ahead, reaction(ahead + 1, 1, 1)),
        ("agreeing", like(5), prompt, soon, ahead, like(ahead)),
        ("given up", unlike(5), prompt, past, ahead, like(ahead)),
        ("acknowledged", unlike(5), prompt, None, ahead, like(ahead)),
        ("overtaken", unlike(clicked), clicked, soon, now, like(now)),
        ("overtaken at once", unlike(5), prompt, soon, now - 1, like(now - 1)),
        ("delayed", unlike(clicked), clicked, soon, ahead, like(ahead)),
    ];
    ledger.apply(&cases.map(|(id, .., stored, _)| by(id, "ann", like(stored)))).await;
    let calls = cases.map(|(id, register, at_us, ..)| (post(id), Change { user: user("ann"), register, at_us }));
    let how = Merging { restamp_until: cases.map(|(.., until, _, _)| vec![until]).into(), ..Merging::in_background() };
    let merged = ledger.merge(&groups(&calls), how).await.unwrap();
    assert_eq!(merged[0].applied.changes, [Change { register: unlike(ahead + 1), ..calls[0].1.clone() }]);
    for (id, .., expected) in cases {
        assert_eq!(ledger.register(id, "ann").await, Some(expected), "{id}");
    }
}

pub async fn repeating_a_merge_changes_nothing(ledger: &dyn Tested) {
    let mut writes: Vec<_> = (0..600).map(|fan| by("a", &fan.to_string(), reaction(5, (fan % 3) as u8, 1))).collect();
    writes.extend((0..600).map(|id| by(&id.to_string(), "ann", unlike(5))));
    ledger.apply(&writes).await;
    let state = async || {
        let tombstones = ledger.tombstones(5, 1_000).await.unwrap().len();
        (ledger.stored("a").await, tombstones, ledger.length(Queue::RollUps).await.unwrap())
    };
    let before = state().await;
    assert_eq!((before.0.sum.likes, before.1), (600, 600));
    assert!(!ledger.apply(&writes).await.iter().any(Merged::has_winners));
    assert_eq!(state().await, before);
}

pub async fn concurrent_merges_stay_exact(ledger: &dyn Tested) {
    let fans = neighbours(40);
    let merges = fans.iter().zip(1..).map(async |(fan, turn)| {
        // They name the same slices in opposite orders, and all contend for Ann's row.
        let ids = if turn % 2 == 0 { ["a", "b"] } else { ["b", "a"] };
        let writes = ids.map(|id| [write(id, fan, like(1)), by(id, "ann", Register::new(turn % 2 == 0, turn))]);
        let how = Merging { expects_rivals: turn % 3 == 0, ..Merging::in_background() };
        ledger.merge(&groups(writes.as_flattened()), how).await.unwrap().iter().map(Merged::new_members).sum::<usize>()
    });
    assert_eq!(join_all(merges).await.into_iter().sum::<usize>(), 2 * 41);
    for id in ["a", "b"] {
        assert_eq!((ledger.stored(id).await.sum.likes, ledger.register(id, "ann").await), (41, Some(like(40))));
    }
    assert_eq!(ledger.miscounted(&[post("a"), post("b")]).await, []);
}

fn hinted(hints: Hints) -> Merging {
    Merging { expects_rivals: false, hints: Some(Arc::new(hints)), ..Merging::in_background() }
}

pub async fn a_slice_that_was_wrongly_taken_for_new_keeps_its_likes(ledger: &dyn Tested) {
    let fans = neighbours(2);
    ledger.apply(&[write("old", &fans[0], like(5))]).await;
    let writes = [write("old", &fans[0], unlike(4)), write("old", &fans[1], like(4)), write("new", &fans[0], like(4))];
    let groups = groups(&writes);
    let hints = Hints { new_slices: groups.iter().map(SliceChanges::slice).collect(), ..Hints::default() };
    ledger.merge(&groups, hinted(hints)).await.unwrap();
    assert_eq!([ledger.stored("old").await.sum.likes, ledger.stored("new").await.sum.likes], [2, 1]);
    assert_eq!(ledger.miscounted(&[post("old"), post("new")]).await, []);
}

pub async fn a_user_counts_once_whether_or_not_a_hint_names_them(ledger: &dyn Tested) {
    let fans = neighbours(2);
    let seconds = [like(4), like(5), like(6), unlike(4), unlike(6), reaction(1, 2, 6)];
    for (case, (second, known)) in seconds.into_iter().flat_map(|it| [(it, &fans[..0]), (it, &fans[..1])]).enumerate() {
        let id = &format!("case {case}");
        ledger.apply(&[write(id, &fans[0], like(5))]).await;
        let hints = Hints { known_users: known.iter().cloned().collect(), ..Hints::default() };
        let writes = [write(id, &fans[0], second), write(id, &fans[1], like(1))];
        let merged = ledger.merge(&groups(&writes), hinted(hints)).await.unwrap();
        assert_eq!(merged[0].previous, [Some(like(5)), None], "{id}");
        assert_eq!(merged[0].tally.likes, if second == unlike(6) { 1 } else { 2 }, "{id}");
        assert_eq!(ledger.miscounted(&[post(id)]).await, [], "{id}");
    }
}

pub async fn only_small_slices_come_with_their_rows(ledger: &dyn Tested) {
    let fans = neighbours(3);
    let small = [write("small", &fans[0], reaction(1, 2, 3)), write("small", &fans[1], unlike(2))];
    ledger.apply(&small).await;
    ledger.apply(&Vec::from_iter(fans.iter().map(|fan| write("large", fan, like(1))))).await;
    let asked = ["small", "large", "none", "small"].map(|id| slice(id, "ann"));
    let mut found = ledger.small_slices(Purpose::Likes, &asked.each_ref(), 2).await.unwrap();
    found.values_mut().for_each(|slice| slice.rows.sort_by(|a, b| a.user.cmp(&b.user)));
    assert_eq!(found[&asked[0]], SliceRows { members: 2, rows: small.map(|(_, change)| change).into() });
    assert_eq!(found[&asked[1]], SliceRows { members: 3, rows: vec![] });
    assert_eq!(found.remove(&asked[2]).unwrap_or_default(), SliceRows::default());
}

pub async fn pages_are_in_byte_order_with_users_before_visitors(ledger: &dyn Tested) {
    let longest = "😀".repeat(32);
    let names = || AWKWARD.into_iter().chain([longest.as_str()]);
    let fans: Vec<_> = names().map(user).chain(names().map(visitor)).collect();
    let subjects: Vec<_> =
        AWKWARD.map(post).into_iter().chain([Subject::parse("q", &longest.repeat(4)).unwrap()]).collect();
    let changes = fans.iter().zip(1..).map(|(fan, turn)| write("a", fan, Register::new(turn % 5 != 0, turn)).1);
    // All in two lanes, whatever the users' own, so that each slice has every name.
    let slices = subjects.iter().flat_map(|subject| [2, 10].map(|lane| (subject.clone(), lane)));
    let all: Vec<_> =
        slices.map(|(subject, lane)| SliceChanges { subject, lane, changes: changes.clone().collect() }).collect();
    ledger.merge(&all, Merging::in_background()).await.unwrap();

    let page = async |after: Option<&Change>, limit| {
        ledger.page(&all[5].slice(), after.map(|row| &row.user), limit).await.unwrap()
    };
    assert_eq!(paged(1, page).await, all[5].changes);
    let mut standing = Vec::new();
    for SliceChanges { subject, lane, changes } in &all {
        let row = |Change { user, at_us, .. }| LikeRow {
            subject: subject.clone(),
            lane: *lane,
            user,
            at_us,
            value: Value::PLAIN,
        };
        standing.extend(changes.iter().filter(|change| change.register.liked()).cloned().map(row));
    }
    assert_eq!(paged(13, async |after, limit| ledger.likes(None, after, limit).await.unwrap()).await, standing);
    standing.retain(|row| row.subject == post("a"));
    assert_eq!(
        paged(3, async |after, limit| ledger.likes(Some(&post("a")), after, limit).await.unwrap()).await,
        standing
    );
}

pub async fn a_user_s_likes_come_newest_first(ledger: &dyn Tested) {
    let (ann, posts) = (user("ann"), Namespace::parse("posts").unwrap());
    // Four at a time share a moment.
    let liked: Vec<_> = AWKWARD.iter().zip(0..).map(|(id, turn)| by(id, "ann", like(9 - turn % 4))).collect();
    let elsewhere = (Subject::parse("goods", "a").unwrap(), liked[0].1.clone());
    let not_hers = [by("x", "ann", unlike(5)), by("y", "Ann", like(5)), write("z", &visitor("ann"), like(5))];
    ledger.apply(&[&liked[..], &not_hers, std::slice::from_ref(&elsewhere)].concat()).await;

    let mut expected = liked;
    expected.sort_by(|a, b| (b.1.at_us, &b.0).cmp(&(a.1.at_us, &a.0)));
    let page = async |before: Option<&Write>, limit| {
        let before = before.map(|(subject, like)| (subject.clone(), like.at_us));
        ledger.likes_of(&ann, Some(&posts), before.as_ref(), limit).await.unwrap()
    };
    assert_eq!(paged(3, page).await, expected);
    let page = async |before: Option<&Write>, limit| {
        let before = before.map(|(subject, like)| (subject.clone(), like.at_us));
        ledger.likes_of(&ann, None, before.as_ref(), limit).await.unwrap()
    };
    expected.push(elsewhere);
    assert_eq!(paged(2, page).await, expected);

    let tombstones = async |up_to| {
        let rows = ledger.tombstones_of(&ann, up_to, 9).await.unwrap();
        Vec::from_iter(rows.into_iter().map(|(subject, change)| (subject, change.register)))
    };
    assert_eq!((tombstones(4).await, tombstones(5).await), (vec![], vec![(post("x"), unlike(5))]));
}

pub async fn only_tombstones_that_stand_are_forgotten(ledger: &dyn Tested) {
    let unlikes = [("young", 9), ("liked", 3), ("old", 1), ("again", 2)];
    ledger.apply(&unlikes.map(|(id, version)| by(id, "ann", unlike(version)))).await;
    ledger.apply(&[by("liked", "ann", like(4)), by("again", "ann", unlike(8))]).await;
    let listed = async |up_to, limit| {
        let rows = ledger.tombstones(up_to, limit).await.unwrap();
        Vec::from_iter(rows.into_iter().map(|(subject, change)| (subject, change.user, change.register)))
    };
    let ann = |(id, version)| (post(id), user("ann"), unlike(version));
    assert_eq!(listed(3, 9).await, [("old", 1), ("again", 2), ("liked", 3)].map(ann));
    assert_eq!(listed(3, 1).await, [ann(("old", 1))]);

    let expired = groups(&ledger.tombstones(3, 9).await.unwrap());
    for _ in 0..2 {
        ledger.forget(&expired).await.unwrap();
    }
    assert_eq!(listed(u64::MAX, 9).await, [("again", 8), ("young", 9)].map(ann));
    for (id, left) in [("old", None), ("liked", Some(like(4))), ("again", Some(unlike(8))), ("young", Some(unlike(9)))]
    {
        assert_eq!(ledger.register(id, "ann").await, left, "{id}");
    }
    assert_eq!(ledger.miscounted(&unlikes.map(|(id, _)| post(id))).await, []);
}

pub async fn a_replay_revives_nothing_that_was_forgotten(ledger: &dyn Tested) {
    ledger.apply(&[by("gone", "ann", like(4)), by("gone", "ann", unlike(5)), by("kept", "ann", like(3))]).await;
    ledger.forget_up_to(5).await;
    // Forgetting an older one later must not lower the mark.
    ledger.apply(&[by("older", "ann", unlike(1))]).await;
    ledger.forget_up_to(1).await;

    let replayed = [("gone", like(4)), ("gone", like(5)), ("kept", unlike(2)), ("kept", like(3)), ("new", like(6))];
    let writes = replayed.map(|(id, register)| by(id, "ann", register));
    let merged = ledger.merge(&groups(&writes), Merging { is_replay: true, ..Merging::in_background() }).await.unwrap();
    let applied: Vec<_> = merged.iter().flat_map(|merged| &merged.applied.changes).collect();
    assert_eq!(applied, [&writes[3].1, &writes[4].1]);
    assert_eq!((ledger.register("gone", "ann").await, ledger.register("new", "ann").await), (None, Some(like(6))));

    // An import may bring a like of any age.
    ledger.apply(&writes[..1]).await;
    assert_eq!(ledger.register("gone", "ann").await, Some(like(4)));
}

pub async fn rows_are_selected_by_namespace_and_id(ledger: &dyn Tested) {
    let (fans, ns) = ([user("ann"), user("bob"), visitor("ann"), user("cy")], post("a").ns);
    let registers = [like(1), reaction(2, 1, 3), like(3), unlike(4)];
    let of = |id| Vec::from_iter(fans.iter().zip(registers).map(|(fan, register)| write(id, fan, register)));
    let mut all = AWKWARD.map(of).concat();
    let elsewhere = ["goods", "q"].map(|ns| (Subject::parse(ns, "a").unwrap(), all[0].1.clone()));
    ledger.apply(&[&all[..], &elsewhere].concat()).await;

    all.sort_by_key(|(subject, row)| (subject.clone(), lane_of(&row.user), row.user.is_visitor(), row.user.clone()));
    assert_eq!(paged(7, async |after, limit| ledger.rows(&ns, None, after, limit).await.unwrap()).await, all);
    all.retain(|(subject, _)| *subject == post("a"));
    let id = post("a").id;
    assert_eq!(paged(1, async |after, limit| ledger.rows(&ns, Some(&id), after, limit).await.unwrap()).await, all);

    let whole = Selection::all_of(&post("a"));
    for (selection, likes) in [
        (whole.clone(), 3),
        (Selection { id: None, ..whole.clone() }, 48),
        (Selection { made_us: 1_002..1_003, ..whole.clone() }, 1),
        (Selection { id: None, visitors_only: true, ..whole }, 16),
    ] {
        assert_eq!(ledger.count_likes(&selection).await.unwrap(), likes, "{selection:?}");
    }
}

pub async fn only_registers_that_stand_are_removed(ledger: &dyn Tested) {
    let (fans, now_us) = (neighbours(4), clock::now_us());
    let registers = [like(now_us), reaction(now_us, 2, 5), unlike(now_us), like(now_us)];
    let rows = Vec::from_iter(fans.iter().zip(registers).map(|(fan, register)| write("a", fan, register)));
    ledger.apply(&rows).await;
    ledger.apply(&[write("a", &fans[3], reaction(now_us + 1, 1, 2))]).await;
    for _ in 0..2 {
        ledger.remove(&groups(&rows), true, false).await.unwrap();
    }
    let left = Vec::from_iter(ledger.page(&slice("a", "ann"), None, 9).await.unwrap().iter().map(|row| row.register));
    assert_eq!(left, [reaction(now_us + 1, 1, 2)]);
    assert_eq!(ledger.stored("a").await.slices, [(lane_of(&fans[0]), tally(left))]);
    assert_eq!(ledger.miscounted(&[post("a")]).await, []);
    assert_eq!(ledger.tombstones(u64::MAX, 9).await.unwrap(), []);
    let repairs = records::<Repair>(&ledger.all_due(Queue::Repairs).await);
    assert!(matches!(&repairs[0], Repair::Forget(group) if group.changes.len() >= 3), "{repairs:?}");
}
