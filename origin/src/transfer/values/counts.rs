//! Totals, as spreadsheets write whole numbers.

use super::{is_digits, pattern};

/// With any number of likes on top, JavaScript still holds it exactly.
const MOST: u64 = 1_000_000_000_000_000;
const NOT_WHOLE: &str = "is not a whole number of 0 or more; write it in plain digits";

// Groups of three, or in India of two and a last of three. Zero decimals may follow, but three would be a group.
pattern!(
    GROUPED,
    "^(?<whole>\\d+|[1-9]\\d{0,2}(?:,\\d{3})+|[1-9]\\d?(?:,\\d\\d)+,\\d{3}|[1-9]\\d{0,2}(?:\\.\\d{3})+\
     |[1-9]\\d{0,2}(?:[ \u{a0}\u{202f}\u{2009}'’_]\\d{3})+)(?:[.,](?:00?|0{4,}))?$"
);
pattern!(EXPONENT, r"^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$");

pub fn parse(text: &str) -> Result<u64, &'static str> {
    let digits = if is_digits(text) {
        text.to_owned()
    } else if let Some(parts) = GROUPED.captures(text) {
        parts["whole"].chars().filter(char::is_ascii_digit).collect()
    } else {
        without_exponent(text)?
    };
    digits.parse().ok().filter(|count| *count <= MOST).ok_or("is above the limit of 10^15")
}

/// In a JSON number a point is always a decimal point.
pub fn parse_json(text: &str) -> Result<u64, &'static str> {
    match text.split_once('.') {
        Some((whole, decimals)) if is_digits(decimals) => without_zeros(whole, decimals).and_then(parse),
        _ => parse(text),
    }
}

/// Whether this could as well be a small count with three decimals, like `7.000`.
pub fn could_have_decimals(text: &str) -> bool {
    text.strip_suffix(".000").or_else(|| text.strip_suffix(",000")).is_some_and(is_digits)
}

fn without_exponent(text: &str) -> Result<String, &'static str> {
    let parts = EXPONENT.captures(text).ok_or(NOT_WHOLE)?;
    let decimals = parts.get(2).map_or("", |decimals| decimals.as_str());
    let (whole, decimals) = decimals
        .split_at_checked(parts[3].parse().map_err(|_| NOT_WHOLE)?)
        .ok_or("may have been rounded by a spreadsheet; save it with all its digits")?;
    Ok([&parts[1], without_zeros(whole, decimals)?].concat())
}

fn without_zeros<'a>(whole: &'a str, decimals: &str) -> Result<&'a str, &'static str> {
    if decimals.bytes().all(|digit| digit == b'0') { Ok(whole) } else { Err(NOT_WHOLE) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_spelling_gives_the_same_count() {
        let spellings =
            ["1234567", "1,234,567", "12,34,567", "1.234.567,00", "1\u{a0}234\u{a0}567", "1'234'567", "1234567.0"];
        for text in spellings.into_iter().chain(["1.234567E+06", "1,23456700e6", "01234567"]) {
            assert_eq!(parse(text), Ok(1_234_567), "{text}");
        }
        assert_eq!(parse("1.000"), Ok(1_000));
        assert_eq!(parse_json("1.000"), Ok(1));
    }

    #[test]
    fn what_is_not_a_whole_number_is_refused() {
        for text in ["", "-1", "1.5", "12,34", "0.123", "1,234.567", "1234.000", "1.2k", "n/a", "１２", "1.25E+1"] {
            assert_eq!(parse(text), Err(NOT_WHOLE), "{text}");
        }
        assert_eq!(parse_json("1.234"), Err(NOT_WHOLE));
        assert!(parse("1.23E+06").unwrap_err().contains("rounded"));
        assert!(parse("1000000000000001").unwrap_err().contains("limit"));
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn separators_never_change_a_count(count in 0..MOST, dropped in 0..15u32, separator in "[,. '\u{202f}]") {
            let count = count / 10u64.pow(dropped);
            let digits = count.to_string();
            let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            prop_assert_eq!(parse(&groups.join(&separator)), Ok(count));
        }
    }
}
