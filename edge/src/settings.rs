//! The Worker's variables and secrets, checked.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use seawall_shared::cors::Cors;
use seawall_shared::limits::SECRET_MIN_BYTES;
use seawall_shared::problem::Problem;
use seawall_shared::token::{Issuer, Rules, Secret};
use seawall_shared::url::is_web_url;
use serde::Deserialize;

use crate::geography::Place;

const NAMES: [&str; 12] = [
    "ORIGIN_URLS",
    "REGIONS",
    "CORS_ORIGINS",
    "JWKS_URL",
    "JWT_ISSUER",
    "JWT_AUDIENCE",
    "JWT_ISSUERS",
    "JWT_USER_CLAIM",
    "DEMO",
    "SERVICE_TOKEN",
    "JWT_SECRETS",
    "VISITOR_SECRETS",
];

/// The settings as given: empty when unset, and `None` when they are not text.
#[derive(PartialEq)]
pub struct Variables(BTreeMap<&'static str, Option<String>>);

impl Variables {
    pub fn read(value_of: impl Fn(&str) -> Option<String>) -> Self {
        Self(NAMES.into_iter().map(|name| (name, value_of(name))).collect())
    }

    fn text(&self, name: &str) -> Result<Option<String>, Problem> {
        let text = self.0.get(name).and_then(Option::as_deref).ok_or_else(|| wrong(name, "it must be a string"))?;
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    fn list(&self, name: &str) -> Result<Vec<String>, Problem> {
        let text = self.text(name)?.unwrap_or_default();
        Ok(text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect())
    }

    fn secrets(&self, name: &str) -> Result<Vec<Secret>, Problem> {
        self.list(name)?.iter().map(|secret| Secret::new(secret).map_err(|cause| wrong(name, &cause))).collect()
    }
}

/// Anyone may read this, so the cause must not quote a secret or an origin's address.
pub fn wrong(name: &str, cause: &str) -> Problem {
    Problem::new(500, format!("the edge's setting {name} is wrong: {cause}"))
}

pub struct Region {
    /// Never empty, and without a final slash.
    pub urls: Vec<String>,
    pub place: Place,
}

pub struct Settings {
    /// Never empty.
    pub regions: Vec<Region>,
    /// The `Authorization` header of the edge's own calls.
    pub service_authorization: String,
    pub cors: Cors,
    pub tokens: Rules,
    pub demo: bool,
}

impl Settings {
    pub fn parse(variables: &Variables) -> Result<Self, Problem> {
        Ok(Self {
            regions: regions(variables)?,
            service_authorization: service_authorization(variables)?,
            cors: Cors::new(variables.list("CORS_ORIGINS")?).map_err(|cause| wrong("CORS_ORIGINS", &cause))?,
            tokens: token_rules(variables)?,
            demo: match variables.text("DEMO")?.as_deref() {
                None | Some("false") => false,
                Some("true") => true,
                Some(_) => return Err(wrong("DEMO", "it must be \"true\" or \"false\"")),
            },
        })
    }

    /// What fails on Cloudflare's network. It is not refused, because it works on a workerd of one's own.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let name = if self.regions.len() > 1 { "REGIONS" } else { "ORIGIN_URLS" };
        let urls = self.regions.iter().flat_map(|region| &region.urls).map(move |url| (name, url));
        urls.chain(self.tokens.issuers.iter().map(|issuer| ("A JWKS URL", &issuer.jwks_url))).filter_map(
            |(name, url)| {
                let address = ip_address(url).filter(|address| !address.is_loopback())?;
                Some(format!("{name} has the IP address {address}, which Cloudflare does not call: give it a DNS name"))
            },
        )
    }
}

fn ip_address(url: &str) -> Option<IpAddr> {
    let host = url.split('/').nth(2)?;
    host.parse().map(|socket: SocketAddr| socket.ip()).or_else(|_| host.trim_matches(['[', ']']).parse()).ok()
}

fn regions(variables: &Variables) -> Result<Vec<Region>, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Listed {
        urls: Vec<String>,
        latitude: f64,
        longitude: f64,
    }
    let Some(json) = variables.text("REGIONS")? else {
        let cause = "it must list URLs such as https://origin.example.com, with commas between";
        let urls = origin_urls(&variables.list("ORIGIN_URLS")?).ok_or_else(|| wrong("ORIGIN_URLS", cause))?;
        return Ok(vec![Region { urls, place: Place::default() }]);
    };
    if variables.text("ORIGIN_URLS")?.is_some() {
        return Err(wrong("REGIONS", "it takes the place of ORIGIN_URLS, which must then be empty"));
    }
    let region = |listed: Listed| {
        Some(Region { urls: origin_urls(&listed.urls)?, place: Place::new(listed.latitude, listed.longitude)? })
    };
    let listed = serde_json::from_str::<Vec<Listed>>(&json).ok().filter(|listed| !listed.is_empty());
    listed.and_then(|listed| listed.into_iter().map(region).collect()).ok_or_else(|| {
        wrong("REGIONS", r#"it must be like [{"urls": ["https://eu.example.com"], "latitude": 50, "longitude": 9}]"#)
    })
}

fn origin_urls(urls: &[String]) -> Option<Vec<String>> {
    let are_good = !urls.is_empty() && urls.iter().all(|url| is_web_url(url) && !url.contains(['?', '#', '@']));
    are_good.then(|| urls.iter().map(|url| url.trim_end_matches('/').to_owned()).collect())
}

fn service_authorization(variables: &Variables) -> Result<String, Problem> {
    match variables.list("SERVICE_TOKEN")?.first() {
        Some(token) if token.len() >= SECRET_MIN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(format!("Bearer {token}"))
        }
        _ => Err(wrong("SERVICE_TOKEN", &format!("it must have at least {SECRET_MIN_BYTES} visible ASCII characters"))),
    }
}

fn issuers(variables: &Variables) -> Result<Vec<Issuer>, Problem> {
    let needed = |name| variables.text(name)?.ok_or_else(|| wrong(name, "it must be set together with JWKS_URL"));
    let mut issuers = match variables.text("JWKS_URL")? {
        Some(url) if !is_web_url(&url) => return Err(wrong("JWKS_URL", "it must be an http or https URL")),
        Some(url) => vec![Issuer::plain(url, needed("JWT_ISSUER")?, needed("JWT_AUDIENCE")?)],
        None => Vec::new(),
    };
    if let Some(json) = variables.text("JWT_ISSUERS")? {
        let listed = serde_json::from_str::<Vec<Issuer>>(&json);
        issuers.extend(listed.map_err(|error| wrong("JWT_ISSUERS", &format!("it must be a JSON list: {error}")))?);
    }
    Issuer::check_all(&issuers).map_err(|cause| wrong("JWT_ISSUERS", &cause))?;
    Ok(issuers)
}

fn token_rules(variables: &Variables) -> Result<Rules, Problem> {
    let user_secrets = variables.list("JWT_SECRETS")?;
    // With one secret in both lists, anyone could get a token that passes for a signed-in user's.
    if variables.list("VISITOR_SECRETS")?.iter().any(|secret| user_secrets.contains(secret)) {
        return Err(wrong("VISITOR_SECRETS", "it shares a secret with JWT_SECRETS"));
    }
    Ok(Rules {
        user_secrets: variables.secrets("JWT_SECRETS")?,
        visitor_secrets: variables.secrets("VISITOR_SECRETS")?,
        user_claim: variables.text("JWT_USER_CLAIM")?.unwrap_or_else(|| "sub".to_owned()),
        issuer: variables.text("JWT_ISSUER")?,
        audience: variables.text("JWT_AUDIENCE")?,
        issuers: issuers(variables)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "0123456789abcdef0123456789abcdef";

    fn parse(name: &str, value: Option<&str>) -> Result<Settings, Problem> {
        Settings::parse(&Variables::read(|asked| match asked {
            _ if asked == name => value.map(str::to_owned),
            "ORIGIN_URLS" => Some("https://a.example".to_owned()),
            "SERVICE_TOKEN" | "JWT_SECRETS" => Some(SECRET.to_owned()),
            _ => Some(String::new()),
        }))
    }

    #[test]
    fn lists_are_trimmed() {
        let settings = parse("ORIGIN_URLS", Some(" https://a.example/ , http://b.example:81/likes,")).unwrap();
        assert_eq!(settings.regions[0].urls, ["https://a.example", "http://b.example:81/likes"]);
    }

    #[test]
    fn an_ip_address_other_than_loopback_is_accepted_with_a_warning() {
        let warnings = |urls| parse("ORIGIN_URLS", Some(urls)).unwrap().warnings().collect::<Vec<_>>();
        assert!(warnings("https://a.example,http://127.0.0.1:8080,http://[::1],https://192.0.2.1.example").is_empty());
        for url in ["http://192.0.2.1", "https://192.0.2.1:81/likes", "http://[2001:db8::1]", "http://[2001:db8::1]:81"]
        {
            assert!(
                matches!(&warnings(url)[..], [only] if only.starts_with("ORIGIN_URLS has the IP address")),
                "{url}"
            );
        }
    }

    #[test]
    fn a_wrong_setting_is_named_and_no_secret_is_quoted() {
        for (name, value, blamed) in [
            ("ORIGIN_URLS", Some(""), "ORIGIN_URLS"),
            ("ORIGIN_URLS", Some("a.example"), "ORIGIN_URLS"),
            ("ORIGIN_URLS", Some("https://"), "ORIGIN_URLS"),
            ("ORIGIN_URLS", Some("https://a.example https://b.example"), "ORIGIN_URLS"),
            ("REGIONS", Some(r#"[{"urls": ["https://a.example"], "latitude": 1, "longitude": 2}]"#), "REGIONS"),
            ("SERVICE_TOKEN", Some("0123"), "SERVICE_TOKEN"),
            ("JWT_SECRETS", Some("0123"), "JWT_SECRETS"),
            ("VISITOR_SECRETS", Some(SECRET), "VISITOR_SECRETS"),
            ("CORS_ORIGINS", Some("example.com"), "CORS_ORIGINS"),
            ("JWKS_URL", Some("keys.json"), "JWKS_URL"),
            ("JWKS_URL", Some("https://a.example/keys"), "JWT_ISSUER"),
            ("JWT_ISSUERS", Some("https://a.example"), "JWT_ISSUERS"),
            ("JWT_ISSUERS", Some(r#"[{"issuer": "a", "jwks_url": "https://a.example/keys"}]"#), "JWT_ISSUERS"),
            ("DEMO", Some("yes"), "DEMO"),
            ("DEMO", None, "DEMO"),
        ] {
            let detail = parse(name, value).err().unwrap().detail;
            assert!(detail.contains(&format!("setting {blamed} ")) && !detail.contains("0123"), "{detail}");
        }
    }
}
