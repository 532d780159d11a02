//! Which web pages may call the public routes.

/// The further headers of a reply to a preflight request.
pub const PREFLIGHT_HEADERS: [(&str, &str); 3] = [
    ("access-control-allow-methods", "GET, PUT, DELETE, POST"),
    ("access-control-allow-headers", "authorization, content-type, if-none-match"),
    ("access-control-max-age", "7200"),
];

/// The value of `Access-Control-Expose-Headers`.
pub const EXPOSED_HEADERS: &str = "age, cache-status, etag, retry-after, seawall-ignored";

#[derive(Clone, Debug)]
pub struct Cors {
    origins: Vec<String>,
}

impl Cors {
    /// Each entry is `*` or a web origin such as `https://example.com`.
    pub fn new(origins: impl IntoIterator<Item = String>) -> Result<Self, String> {
        let origins: Vec<_> = origins.into_iter().map(|origin| origin.trim_end_matches('/').to_lowercase()).collect();
        let is_origin = |text: &str| text.split_once("://").is_some_and(|(_, host)| !host.contains(['/', '*', ' ']));
        match origins.iter().find(|origin| *origin != "*" && !is_origin(origin)) {
            Some(bad) => Err(format!("\"{bad}\" is neither * nor a web origin such as https://example.com")),
            None => Ok(Self { origins }),
        }
    }

    /// The value of `Access-Control-Allow-Origin` for a request with this `Origin` header.
    pub fn allow(&self, origin: Option<&str>) -> Option<&str> {
        origin?;
        let mut allowed = self.origins.iter().map(String::as_str);
        allowed.find(|allowed| *allowed == "*" || Some(*allowed) == origin)
    }

    /// Whether replies differ by `Origin`, and so must all carry `Vary: Origin`.
    pub fn varies(&self) -> bool {
        !self.origins.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_origins_are_allowed() {
        let cors = Cors::new(["https://Shop.example/".to_owned()]).unwrap();
        assert_eq!(cors.allow(Some("https://shop.example")), Some("https://shop.example"));
        assert_eq!(cors.allow(Some("https://shop.example.net")), None);
        assert_eq!(Cors::new(["*".to_owned()]).unwrap().allow(Some("https://a.example")), Some("*"));
        assert!(Cors::new(["shop.example".to_owned()]).is_err());
    }
}
