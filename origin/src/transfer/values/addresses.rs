//! Pages' addresses, and the ids that a button with no `subject` gives those pages.

use seawall_shared::url;

/// No canonical link has these. Any other parameter may be what tells pages apart, as in `/?p=7`.
const TRACKING: [&str; 8] = ["fbclid", "gclid", "dclid", "msclkid", "igshid", "mc_cid", "mc_eid", "_ga"];

pub fn subject_of(address: &str) -> Result<String, &'static str> {
    let address = address.trim().split('#').next().unwrap_or_default();
    let (place, query) = address.split_once('?').unwrap_or((address, ""));
    let path = match place.split_once("//").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((_, rest)) => without_host(rest),
        None if place.starts_with('/') => place,
        None if place.split('/').next().is_some_and(|host| host.contains('.')) && place.contains('/') => {
            without_host(place)
        }
        None => return Err("is not an address such as https://example.com/blog/post or /blog/post"),
    };
    let path = ["/index.html", "/index.htm", "/"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
    let is_kept = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default();
        !name.is_empty() && !name.starts_with("utm_") && !TRACKING.contains(&name)
    };
    let query = Vec::from_iter(query.split('&').filter(is_kept)).join("&");
    let id = [if path.is_empty() { "/" } else { path }, if query.is_empty() { "" } else { "?" }, &query].concat();
    Ok(url::decode(&id).map(String::from).unwrap_or(id))
}

fn without_host(text: &str) -> &str {
    text.find('/').map_or("", |start| &text[start..])
}

/// Hosted buttons export pages like this. As ids they are valid, but a button with no `subject` would never read them.
pub fn is_raw(id: &str) -> bool {
    let is_escape = |three: &[u8]| three[0] == b'%' && three[1..].iter().all(u8::is_ascii_hexdigit);
    match id.strip_prefix('/') {
        Some(path) => {
            ["/index.html", "/index.htm"].iter().any(|end| id.ends_with(end))
                || path.ends_with('/')
                || path.as_bytes().windows(3).any(is_escape)
        }
        None => id.starts_with("https://") || id.starts_with("http://"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_becomes_the_id_that_the_button_uses() {
        for (address, id) in [
            ("https://example.com/blog/tides/", "/blog/tides"),
            ("HTTP://example.com:8080/blog/tides/index.html#top", "/blog/tides"),
            ("example.com/blog/%E6%96%87%E7%AB%A0?utm_source=x&fbclid=y", "/blog/文章"),
            ("//example.com", "/"),
            ("https://example.com/?p=7&utm_medium=mail", "/?p=7"),
            ("/a//b+c/%ff", "/a//b+c/%ff"),
        ] {
            assert_eq!(subject_of(address).as_deref(), Ok(id), "{address}");
        }
        assert!(["42", "blog/tides", "post.html"].map(subject_of).iter().all(Result::is_err));
    }
}
