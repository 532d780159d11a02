//! When a like was made, as databases and spreadsheets write it. A time with no offset is in UTC.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::{DateOrder, is_digits, pattern};

const UNKNOWN: &str = "is not a date that can be read; write it like 2024-01-31T10:20:30Z";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// 1 January 1970, as a spreadsheet numbers its days.
const SERIAL_OF_1970: f64 = 25_569.0;

pattern!(NUMBER, r"^(\d+)(?:[.,](\d+))?$");
pattern!(
    CLOCK,
    concat!(
        r"t?(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,9}))?)?",
        "[ \u{a0}\u{202f}]*(?:(?<half>[ap])\\.?m\\.?)? *(?<utc>z|utc|gmt)? *",
        r"(?:(?<sign>[+-])(?<offset_hours>\d\d?):?(?<offset_minutes>\d\d)?(?: \(.*\)| utc)?)?",
    )
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    /// Microseconds since 1970, for each [`DateOrder`] in which the text is a date.
    pub readings: [Option<u64>; 3],
    pub has_offset: bool,
}

impl Time {
    fn exactly(unix_us: Option<u64>, has_offset: bool) -> Self {
        Self { readings: [unix_us; 3], has_offset }
    }
}

/// `stated` is the order that the user gave. `this_year` is the last that two digits can mean.
pub fn parse(text: &str, stated: Option<DateOrder>, this_year: i16) -> Result<Time, &'static str> {
    let time = if let Ok(timestamp) = text.parse::<Timestamp>() {
        Time::exactly(timestamp.as_microsecond().try_into().ok(), true)
    } else if let Some(civil) = text.parse::<DateTime>().ok().filter(|_| !text.contains('[')) {
        Time::exactly(unix_us(civil, Offset::UTC), false)
    } else {
        from_number(text).or_else(|| from_words(&text.to_lowercase(), stated, this_year)).ok_or(UNKNOWN)?
    };
    match stated {
        _ if time.readings == [None; 3] => {
            Err("is no real date from 1970 on; if its order is unusual, pass --date-order")
        }
        Some(order) if time.readings[order as usize].is_none() => Err("is not in the order of --date-order"),
        Some(order) => Ok(Time::exactly(time.readings[order as usize], time.has_offset)),
        None => Ok(time),
    }
}

fn unix_us(civil: DateTime, offset: Offset) -> Option<u64> {
    offset.to_timestamp(civil).ok()?.as_microsecond().try_into().ok()
}

/// The number of digits tells the unit, since no two units have the same for the years 1974 to 2173.
fn from_number(text: &str) -> Option<Time> {
    let parts = NUMBER.captures(text)?;
    let (whole, decimals) = (&parts[1], parts.get(2).map_or("", |decimals| decimals.as_str()));
    let scaled = |places: usize| format!("{whole}{decimals:0<places$.places$}").parse().ok();
    let unix_us = match whole.len() {
        5 => {
            let days = format!("{whole}.{decimals}0").parse::<f64>().ok()? - SERIAL_OF_1970;
            return Some(Time::exactly((days >= 0.0).then(|| (days * 86_400.0).round() as u64 * 1_000_000), false));
        }
        14 => return Some(Time::exactly(unix_us(DateTime::strptime("%Y%m%d%H%M%S", text).ok()?, Offset::UTC), false)),
        9 | 10 => scaled(6)?,
        12 | 13 => scaled(3)?,
        15 | 16 => scaled(0)?,
        18 | 19 => scaled(0)? / 1_000,
        _ => return None,
    };
    Some(Time::exactly(Some(unix_us), true))
}

fn from_words(text: &str, stated: Option<DateOrder>, this_year: i16) -> Option<Time> {
    let (clock, offset, date) = match CLOCK.captures(text) {
        Some(parts) => {
            let (clock, offset) = read_clock(&parts)?;
            (clock, offset, text.replacen(&parts[0], " ", 1))
        }
        None => (civil::Time::midnight(), None, text.to_owned()),
    };
    let dates = read_date(&date, stated, this_year)?;
    let readings = dates.map(|date| unix_us(date?.to_datetime(clock), offset.unwrap_or(Offset::UTC)));
    Some(Time { readings, has_offset: offset.is_some() })
}

fn read_clock(parts: &regex_lite::Captures<'_>) -> Option<(civil::Time, Option<Offset>)> {
    let text = |name: &str| parts.name(name).map(|part| part.as_str());
    let number = |name: &str| text(name).and_then(|digits| digits.parse::<i8>().ok()).unwrap_or(0);
    let hour = match text("half") {
        None => number("hour"),
        Some(_) if number("hour") > 12 => return None,
        Some(half) => number("hour") % 12 + if half == "p" { 12 } else { 0 },
    };
    let nanoseconds = format!("{:0<9}", text("fraction").unwrap_or_default()).parse().ok()?;
    let clock = civil::Time::new(hour, number("minute"), number("second"), nanoseconds).ok()?;
    let seconds = i32::from(number("offset_hours")) * 3_600 + i32::from(number("offset_minutes")) * 60;
    let offset = Offset::from_seconds(if text("sign") == Some("-") { -seconds } else { seconds }).ok()?;
    Some((clock, text("sign").or(text("utc")).map(|_| offset)))
}

/// The date in each [`DateOrder`].
fn read_date(text: &str, stated: Option<DateOrder>, this_year: i16) -> Option<[Option<Date>; 3]> {
    let is_filler = |word: &str| ["", "at", "of"].contains(&word) || named(&WEEKDAYS, word).is_some();
    let words = text.split([' ', '\u{a0}', ',', '.', '/', '-', '年', '月', '日']).filter(|word| !is_filler(word));
    let [first, second, third] = words.collect::<Vec<_>>().try_into().ok()?;
    let date = |year: &str, month: &str, day: &str| {
        let month = named(&MONTHS, month).map(|index| index as i8 + 1).or_else(|| month.parse().ok())?;
        let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| day.strip_suffix(ending)).unwrap_or(day);
        Date::new(full_year(year, this_year)?, month, day.parse().ok()?).ok()
    };
    let [dmy, mdy, ymd] = [date(third, second, first), date(third, first, second), date(first, second, third)];
    Some(if first.len() == 4 && is_digits(first) {
        [ymd; 3]
    } else if named(&MONTHS, first).is_some() {
        [mdy; 3]
    } else if named(&MONTHS, second).is_some() {
        [dmy; 3]
    } else if stated.is_none() && text.matches('.').count() >= 2 {
        // No country writes dates with points and the month first.
        [dmy, None, ymd]
    } else {
        [dmy, mdy, ymd]
    })
}

/// Which of these names the word is, whole or cut to three letters or more.
fn named(names: &[&str], word: &str) -> Option<usize> {
    names.iter().position(|name| word.len() >= 3 && name.starts_with(word))
}

fn full_year(digits: &str, this_year: i16) -> Option<i16> {
    match (digits.len(), digits.parse::<i16>().ok()?) {
        (4, year) => Some(year),
        (2, year) if 2000 + year <= this_year => Some(2000 + year),
        (2, year) => Some(1900 + year),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::support::clock;

    fn readings(text: &str) -> [Option<String>; 3] {
        let time = parse(text, None, 2026).unwrap_or_else(|cause| panic!("{text} {cause}"));
        time.readings.map(|reading| Some(clock::timestamp(reading?).to_string()))
    }

    fn assert_all_mean(instant: &str, texts: &[&str]) {
        for text in texts {
            assert_eq!(readings(text), [(); 3].map(|()| Some(instant.to_owned())), "{text}");
        }
    }

    #[test]
    fn each_spelling_of_a_time_gives_the_same_instant() {
        let texts = [
            "2024-03-04T15:20:30Z",
            "2024-03-04 15:20:30",
            "2024-03-04 20:50:30+05:30",
            "2024-03-04 10:20:30 -0500",
            "2024-03-04 16:20:30+01",
            "2024-03-04 15:20:30 UTC",
            "2024-03-04 15:20:30 +0000 UTC",
            "2024/3/4 15:20:30",
            "2024年3月4日 15:20:30",
            "March 4th, 2024 at 3:20:30\u{202f}PM",
            "Mon, 04 Mar 2024 15:20:30 GMT",
            "Mon Mar 04 15:20:30 +0000 2024",
            "Mon Mar 04 2024 16:20:30 GMT+0100 (Central European Standard Time)",
            "20240304152030",
            "1709565630",
            "1709565630000",
            "1709565630000000",
            "1709565630000000000",
            "45355.63923611",
        ];
        assert_all_mean("2024-03-04T15:20:30Z", &texts);
        let days = ["2024-03-04", "20240304", "4-Mar-24", "4 March 2024", "45355", "2024/03/04 12:00 am"];
        assert_all_mean("2024-03-04T00:00:00Z", &days);
        assert_all_mean("2024-03-04T15:20:30.25Z", &["1709565630.25", "2024/03/04 15:20:30.250"]);
    }

    #[test]
    fn a_date_in_figures_has_a_reading_for_each_order_that_fits() {
        let day = |day: &str| Some(format!("{day}T00:00:00Z"));
        assert_eq!(readings("03/04/2024"), [day("2024-04-03"), day("2024-03-04"), None]);
        assert_eq!(readings("3/25/24"), [None, day("2024-03-25"), None]);
        assert_eq!(readings("25-03-24"), [day("2024-03-25"), None, day("2025-03-24")]);
        assert_eq!(readings("03.04.2024, 00:00"), [day("2024-04-03"), None, None]);
        assert_eq!(readings("31/03/24"), [day("2024-03-31"), None, None]);
    }

    #[test]
    fn what_is_no_date_is_refused() {
        let zones = ["2024-03-04 10:20 EST", "2024-03-04T10:20[Europe/Paris]"];
        let texts = ["soon", "2024", "7", "31/02/2024", "1969-12-31", "0000-00-00", "1.7E+09", "3/4/2024 25:00", "3/4"];
        for text in texts.into_iter().chain(zones) {
            assert!(parse(text, None, 2026).is_err(), "{text}");
        }
        assert!(parse("25/03/2024", Some(DateOrder::Mdy), 2026).unwrap_err().contains("--date-order"));
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn a_written_time_is_read_back(seconds in 200_000_000..4_000_000_000u64) {
            let forms = [
                ("%d/%m/%Y %H:%M:%S", DateOrder::Dmy),
                ("%-m/%-d/%Y %-I:%M:%S %p", DateOrder::Mdy),
                ("%A, %B %-d, %Y %H:%M:%S", DateOrder::Dmy),
                ("%d %b %Y %H:%M:%S", DateOrder::Mdy),
                ("%s", DateOrder::Ymd),
            ];
            for (form, order) in forms {
                let text = clock::timestamp(seconds * 1_000_000).strftime(form).to_string();
                prop_assert_eq!(parse(&text, None, 2026).unwrap().readings[order as usize], Some(seconds * 1_000_000));
            }
        }

        #[test]
        fn no_text_panics(text in "([0-9]{1,5}|[-/.:, +T]|pm|mar|é){0,12}") {
            if let Ok(time) = parse(&text, None, 2026) {
                prop_assert!(time.readings.iter().any(Option::is_some));
            }
        }
    }
}
