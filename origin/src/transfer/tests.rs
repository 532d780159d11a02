//! Whole files, from their bytes to what an import would write.

use std::io::Cursor;

use proptest::prelude::*;
use seawall_shared::ids::{Subject, User};
use seawall_shared::register::Value;

use super::rows::Row;
use super::*;
use crate::support::clock;

fn namespaces() -> Namespaces {
    toml::from_str("posts = {}\n-1 = {}\ngoods = { id_pattern = '[0-9]+' }\nvotes = { reactions = ['up', 'down'], max_amount = 9 }").unwrap()
}

/// Each row as a line of text, and the notes.
fn read_with(file: &[u8], adjust: impl FnOnce(&mut Rules<'_>)) -> Result<(Vec<String>, Vec<String>), String> {
    let (namespaces, now) = (namespaces(), "2026-01-01T00:00:00Z".parse().unwrap());
    let layout = Layout { namespaces: &namespaces, ns: None, renamed: Vec::new(), skip: None };
    let mut rules = Rules { layout, addresses: false, date_order: None, verbatim: false, now };
    adjust(&mut rules);
    let mut source = Source { file: Cursor::new(file), rules };
    let checked = check(&mut source, &|_| {}).map_err(|error| error.to_string())?;
    let (records, rules) = source.start().unwrap();
    let rows = records.map(|record| match rules.read(&record.unwrap()).unwrap() {
        Row::Like { subject, user, at, reaction } => {
            let like = describe(&subject, &user, at.map(|at| at.readings[checked.date_order as usize].unwrap()));
            like + &reaction.map_or(String::new(), |it| format!("|{} {}", it.reaction, it.amount))
        }
        Row::Total { subject, count } => format!("{}|{}|{count}", subject.ns, subject.id),
    });
    Ok((rows.collect(), checked.notes))
}

fn describe(subject: &Subject, user: &User, at_us: Option<u64>) -> String {
    let at = at_us.map_or("-".into(), |at_us| clock::timestamp(at_us).to_string());
    format!("{}|{}|{}|{at}{}", subject.ns, subject.id, user.name(), if user.is_visitor() { "|visitor" } else { "" })
}

fn rows(file: &str) -> Vec<String> {
    read_with(file.as_bytes(), |_| {}).unwrap_or_else(|fault| panic!("{file:?}: {fault}")).0
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, wanted: &str) {
    let fault = read_with(file.as_ref(), |_| {}).unwrap_err();
    assert!(fault.contains(wanted), "{fault}");
}

#[test]
fn a_file_as_it_is_really_saved_reads_like_a_clean_one() {
    let files = [
        "ns,id,user,at\nposts,007,zoë,2024-03-04T00:00:00Z\ngoods,12,42,2024-03-25T00:00:00Z\n",
        "\u{feff}NS;Id ;USER;At\r\nposts;007;zoë;04.03.2024\r\n;;;\r\n\r\ngoods;12;42;25.03.2024\r\n;;;\r\n",
        "Likes, \"March\n\nat\tuser\tnote\tid\tns\r3/4/2024\tzoë\t\"a,\nb\"\t007\tposts\r3/25/2024\t42\t\t12\tgoods",
        "sep=|\nns|id|user|at|\nPosts|=\"007\"|zoë|04/03/2024|\n  \ngoods|12|42|25/03/2024|\n",
        "\"ns\", \"id\", \"user\", \"at\"\n\"posts\", \"007\", \"zoë\", \"4 Mar 2024\"\ngoods, 12, 42, 45376\n",
        ",ns,id,user,at\n0,posts,007,zoë,1709510400\n\u{feff},ns,id,user,at\n0,goods,12,42,2024-03-25\n",
        "\u{feff}\n{\"ns\":\"posts\",\"id\":\"007\",\"user\":\"zo\\u00eb\",\"at\":1709510400,\"more\":{}}\r\n\r\n\
         {\"AT\":\"2024-03-25\",\"User\":42,\"id\":12,\"ns\":\"goods\",\"visitor\":false,\"count\":null}",
    ];
    for file in files {
        assert_eq!(rows(file), ["posts|007|zoë|2024-03-04T00:00:00Z", "goods|12|42|2024-03-25T00:00:00Z"], "{file:?}");
    }
}

#[test]
fn totals_may_have_thousands_separators() {
    assert_eq!(rows("ns,id,count\nposts,a,\"1,000\"\nposts,b,7"), ["posts|a|1000", "posts|b|7"]);
    assert_eq!(rows("ns;id;count\nposts;a;1.234"), ["posts|a|1234"]);
    assert_refused("ns,id,count\nposts,a,1,234", "line 2: there are more cells than column names");
    assert_refused("ns,id,count,\nposts,a,1,234,", "line 2: there are more cells than column names");
    assert_refused("ns,id,count,note\nposts,a,7,\nposts,b,1,234,", "line 3: there are more cells than column names");
    assert_refused("ns,id,count\nposts,a,7.000\nposts,b,12.000", "line 2: the count \"7.000\" may be in thousands");
}

#[test]
fn a_json_number_keeps_every_digit() {
    let file = r#"{"ns":"posts","id":123456789012345678901234567890,"user":"1.2E+18 ","visitor":true}"#;
    assert_eq!(rows(file), ["posts|123456789012345678901234567890|1.2E+18 |-|visitor"]);
}

#[test]
fn a_date_that_nothing_settles_needs_a_flag() {
    let file = "ns,id,user,at\nposts,a,u,05/05/2024\nposts,b,u,03/04/2024\n";
    assert_refused(file, "line 3: \"03/04/2024\" can be read in two ways");
    assert_refused(file, "pass --date-order dmy or --date-order mdy");
    let (rows, _) = read_with(file.as_bytes(), |rules| rules.date_order = Some(DateOrder::Mdy)).unwrap();
    assert_eq!(rows[1], "posts|b|u|2024-03-04T00:00:00Z");
    assert_refused(
        format!("{file}posts,c,u,25/03/2024\nposts,d,u,03/26/2024"),
        "line 5: \"03/26/2024\" is in another order than \"25/03/2024\" on line 4",
    );
}

#[test]
fn a_doubtful_name_needs_a_flag() {
    let file = "ns,id,user\nposts,1.2E+18,'=u\nposts,a ,u\n";
    assert_refused(file, "line 2: the id \"1.2E+18\" looks like a number that a spreadsheet has rewritten");
    assert_refused(file, "line 3: the id \"a \" starts or ends with a space; remove it, or pass --verbatim");
    let (rows, _) = read_with(file.as_bytes(), |rules| rules.verbatim = true).unwrap();
    assert_eq!(rows, ["posts|1.2E+18|'=u|-", "posts|a |u|-"]);
}

#[test]
fn each_fault_names_its_line_and_cause() {
    let files = [
        (" \n", "the file is empty"),
        ("posts,a,u\n", "line 1: the file starts with \"posts,a,u\", and has no header"),
        ("\nns,id,who\n", "line 2: the header needs a column called user"),
        ("Totals\nid;count\na;7\n", "line 2: the header needs a column called ns"),
        ("ns,post_id,user\n", "line 1: the header needs a column called id"),
        ("ns,id,count\n,,1235\n", "line 2: the namespace is missing"),
        ("ns,id,user,count\n", "line 1: the header has both user and count"),
        ("ns,id,ID,user\n", "line 1: two columns are called id"),
        ("goods,1,u\nns,id,user\nposts,a,u\n", "line 1: this row stands above the header; move line 2"),
        ("ns,id,user\r\n\r\nposts,a,u\r\npost,a,u\r\n", "line 4: the namespace \"post\" is not among those declared"),
        ("ns,id,user\rposts,a,u\r\rposts,a\r", "line 4: the user is empty"),
        ("ns,id,user,note\nposts,a,u,\"1\n\n2\"\ngoods,x,u,\"3\n4\"\n", "line 5: the id \"x\" does not match"),
        ("ns,id,user\nposts,a,\u{1b}[1mu\n", "line 2: the user holds a control character"),
        ("ns,id,user,visitor\nposts,a,u,maybe\n", "line 2: visitor is \"maybe\""),
        ("ns,id,user,at\nposts,a,u,soon\n", "line 2: the time \"soon\" is not a date"),
        ("ns,id,user,note\nposts,a,u,\"so\nposts,b,u,x\n", "line 2: a quote opens here"),
        ("ns,id,user,note\nposts,a,u,\"so\nposts,b,u,x\"\nposts,c,u,\n", "line 2: a quote opens here"),
        ("ns,id,user,at\nposts,a,alice\nposts,b,ali", "1 fault\n  line 3: the file stops in the middle"),
        ("ns,id,count\nposts,a,\n", "line 2: the count \"\" is not a whole number"),
        ("[\n{\"ns\":\"posts\"}\n]", "line 1: this is one JSON array"),
        ("// likes\n{\"ns\":\"posts\"}", "line 1: \"// likes\" is not a JSON object"),
        ("{\"ns\":\"posts\",\"id\":\"a\"}", "line 1: an object needs either user"),
        ("\n{\"ns\":\"posts\",\"id\":\"a\",\"us", "line 2: this is not one whole JSON object"),
        ("{\"ns\":\"posts\",\"id\":\"a\",\"user\":\"u\"}{}", "line 1: this is not one whole JSON object"),
        ("{\"ns\":\"posts\",\"id\":1.2e18,\"user\":\"u\"}", "line 1: the id 1.2e18 is neither"),
        ("{\"ns\":\"posts\",\"id\":\"a\",\"id\":\"b\",\"user\":\"u\"}", "line 1: the key id comes twice"),
    ];
    for (file, wanted) in files {
        assert_refused(file, wanted);
    }
    assert_refused(b"ns,id,user\nposts,a,u\nposts,a,zo\xeb\n", "line 3: this is not UTF-8 text");
}

#[test]
fn rows_and_lists_of_faults_are_bounded() {
    assert_refused(format!("ns,id,user\nposts,a,{}", "u".repeat(1 << 20)), "line 2: the line is longer than 1 MiB");
    let prose = format!("{}\n", "x".repeat(999)).repeat(1_100);
    assert_refused(format!("ns,id,user,note\nposts,a,u,\"{prose}"), "line 2: a quote opens here");
    assert_refused(format!("ns,id,user\n{}", "posts,,u\n".repeat(25)), "line 21: the id is empty\n  and 5 more");
}

#[test]
fn a_second_total_for_one_id_is_found_in_a_file_of_many_readings() {
    let totals: String = (0..50).map(|id| format!("posts,{id},1\n")).collect();
    assert_eq!(rows(&format!("ns,id,count\n{totals}goods,3,1\n")).len(), 51);
    assert_refused(format!("ns,id,count\n{totals}posts,3,1\n"), "1 fault\n  line 52: line 5 has a total for this id");
}

#[test]
fn whatever_is_passed_over_or_assumed_is_noted() {
    let file = "Our likes\nns,id,user,at,liked\nposts,a,u,,1\nposts,b,u,2024-03-04 10:00,1\n";
    let notes = [
        "Lines above the header, ignored: 1",
        "Likes with no `at`, dated now: 1",
        "Times with no offset, read as UTC: 1",
        "Columns ignored: \"liked\"",
    ];
    assert_eq!(read_with(file.as_bytes(), |_| {}).unwrap().1, notes);
}

#[test]
fn addresses_that_the_button_would_not_read_are_noted() {
    let notes = |id: &str| read_with(format!("ns,id,count\nposts,{id},5\n").as_bytes(), |_| {}).unwrap().1;
    for id in ["https://example.com/blog/a", "/blog/a/", "/index.html", "/blog/%E6%96%87"] {
        assert_eq!(
            notes(id),
            ["Ids that are addresses, but not in the button's default form (/blog/post, decoded): 1"]
        );
    }
    for id in ["/", "/blog/文章", "/100%", "/?p=7", "a/"] {
        assert_eq!(notes(id), [""; 0], "{id}");
    }
}

/// With `--ns posts`, and a `--column` for each name.
fn read_dump(file: &str, renamed: &[&str], skip: Option<&str>) -> Result<(Vec<String>, Vec<String>), String> {
    read_with(file.as_bytes(), |rules| {
        rules.layout.ns = Some("posts".into());
        rules.layout.renamed = renamed.iter().map(|text| text.parse().unwrap()).collect();
        rules.layout.skip = skip.map(|text| text.to_owned().into());
    })
}

#[test]
fn a_dump_is_read_under_its_own_column_names() {
    let renamed = ["id=post_id", "user=user_id", "at=created_at"];
    let files = [
        "id,post_id,user_id,created_at,deleted_at\n1,a,u,2024-03-04,NULL\n2,b,u,2024-03-04,2024-03-05\n",
        "Likes\nID;Post_ID;USER_ID;Created_At;Deleted_At\n1;a;u;2024-03-04;0000-00-00 00:00:00\n\n2;;;;1\n",
        "{\"id\":1,\"post_id\":\"a\",\"user_id\":\"u\",\"created_at\":1709510400,\"deleted_at\":null}\n\
         {\"id\":2,\"post_id\":\"b\",\"user_id\":\"u\",\"deleted_at\":true}",
    ];
    for file in files {
        let (rows, _) = read_dump(file, &renamed, Some("deleted_at")).unwrap_or_else(|fault| panic!("{file}: {fault}"));
        assert_eq!(rows, ["posts|a|u|2024-03-04T00:00:00Z"], "{file}");
    }
    let (rows, _) = read_dump("id,user,status\na,u,live\nb,u,Deleted\n", &[], Some("status=deleted")).unwrap();
    assert_eq!(rows, ["posts|a|u|-"]);
}

#[test]
fn a_flag_that_does_not_fit_the_file_is_a_fault() {
    for (file, renamed, skip, wanted) in [
        ("id,user\na,u\n", &["at=made"][..], None, "made"),
        ("id,user\na,u\n", &[], Some("deleted_at"), "deleted_at"),
        ("{\"id\":\"a\",\"user\":\"u\"}", &[], Some("deleted_at"), "no line has a key called deleted_at"),
        ("ns,id,user\ngoods,1,u\n", &[], None, "line 2: the namespace \"goods\" is not the one that --ns names"),
    ] {
        let fault = read_dump(file, renamed, skip).unwrap_err();
        assert!(fault.contains(wanted), "{fault}");
    }
    assert!(["post_id", "key=post_id", "id="].iter().all(|text| text.parse::<Renamed>().is_err()));
}

#[test]
fn reactions_are_read_by_name() {
    let file = "ns,id,user,Reaction,amount\nvotes,a,u, DOWN,3\nvotes,b,u,,\nposts,a,u,,\n";
    assert_eq!(rows(file), ["votes|a|u|-|down 3", "votes|b|u|-|up 1", "posts|a|u|-"]);
    assert_refused(
        "ns,id,user,reaction\nvotes,a,u,wow\n",
        "line 2: the reaction \"wow\" is not among those declared (up, down)",
    );
    assert_refused("ns,id,user,amount\nvotes,a,u,10\n", "line 2: the amount \"10\" must be a whole number from 1 to 9");
}

fn likes() -> impl Strategy<Value = (Subject, User, u64)> {
    let name = || "([-=+@'\";,|{ \\\\.0\u{feff}]|1E\\+9|NULL|\\PC){1,6}";
    let like = ("posts|-1", name(), name(), any::<bool>(), 0..4_000_000_000_000_000u64);
    like.prop_filter_map("a name is . or ..", |(ns, id, user, visitor, at_us)| {
        Some((Subject::parse(&ns, &id).ok()?, User::parse(&user, visitor).ok()?, at_us))
    })
}

proptest! {
    #![proptest_config(crate::support::seeded())]

    #[test]
    fn what_is_exported_is_read_back_exactly(likes in prop::collection::vec(likes(), 1..12)) {
        let wanted: Vec<_> = likes.iter().map(|(subject, user, at_us)| describe(subject, user, Some(*at_us))).collect();
        for format in [Format::Csv, Format::Jsonl] {
            let mut file = Vec::new();
            let mut output = Output::start(&mut file, format, Content::Likes, Default::default()).unwrap();
            likes.iter().for_each(|(subject, user, at_us)| output.like(subject, user, *at_us, Value::PLAIN).unwrap());
            output.finish().unwrap();
            prop_assert_eq!(read_with(&file, |_| {}), Ok((wanted.clone(), Vec::new())));
        }
    }

    #[test]
    fn no_row_vanishes_without_a_fault(notes in prop::collection::vec("[\", a]{0,4}", 1..6), end in "\n|\r\n|\r") {
        let lines: String = notes.iter().zip(0..).map(|(note, id)| format!("posts,{id},u,{note}{end}")).collect();
        if let Ok((rows, _)) = read_with(format!("ns,id,user,note{end}{lines}").as_bytes(), |_| {}) {
            prop_assert_eq!(rows.len(), notes.len());
        }
    }
}
