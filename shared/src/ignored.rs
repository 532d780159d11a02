//! Naming the parameters and fields that a route does not know. A later release may know them, so they are no error.

use std::collections::BTreeSet;

use crate::url;

pub const HEADER: &str = "seawall-ignored";
const MOST_NAMES: usize = 16;
const MOST_NAME_BYTES: usize = 64;

/// The parameters of the public route at a path.
pub fn public_parameters(path: &str) -> &'static [&'static str] {
    let mut segments = path.strip_prefix("/v1/").unwrap_or_default().split('/');
    match (segments.next(), segments.next(), segments.next()) {
        (Some("likes"), _, None) => &["id", "reaction", "amount"],
        (Some("likes"), ..) => &["reaction", "amount"],
        (Some("counts"), _, None) | (Some("me"), Some("liked"), _) => &["id"],
        (Some("me"), Some("likes"), _) => &["limit", "cursor"],
        (Some("top"), ..) => &["limit", "window", "by"],
        (Some("changes"), ..) => &["cursor", "limit", "wait", "kinds"],
        _ => &[],
    }
}

/// The header's value for a query, if that has any other parameter.
pub fn in_query(query: &str, known: &[&str]) -> Option<String> {
    let names = query.split('&').filter_map(|pair| pair.split('=').next());
    let unknown = names.filter(|name| !name.is_empty() && !known.contains(name));
    header(unknown.map(|name| url::decode(name).unwrap_or(name.into())))
}

/// The header's value: the first names, each cut short and percent-encoded.
pub fn header(names: impl IntoIterator<Item: AsRef<str>>) -> Option<String> {
    let mut listed = BTreeSet::new();
    for name in names {
        let name = name.as_ref();
        listed.insert(url::encode(&name[..name.floor_char_boundary(MOST_NAME_BYTES)]).into_owned());
        if listed.len() == MOST_NAMES {
            break;
        }
    }
    (!listed.is_empty()).then(|| Vec::from_iter(listed).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_names_are_listed_once_as_harmless_text() {
        let named = |path, query| in_query(query, public_parameters(path));
        assert_eq!(named("/v1/top/posts", "limit=5&&window=1h"), None);
        assert_eq!(named("/v1/top/posts", "since=1&id&since=2").unwrap(), "id, since");
        assert_eq!(named("/v1/counts/posts/a", "id=b&x%0D%0A,y=1").unwrap(), "id, x%0D%0A%2Cy");
        assert_eq!(header((0..99).map(|number| format!("{number:0<99}"))).unwrap().len(), 16 * 66 - 2);
    }
}
