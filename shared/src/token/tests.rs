use proptest::prelude::*;

use super::*;

const NOW: u64 = 1_800_000_000;

fn secret(letter: &str) -> Secret {
    Secret::new(&letter.repeat(32)).unwrap()
}

fn rules() -> Rules {
    Rules {
        user_secrets: vec![secret("n"), secret("o")],
        visitor_secrets: vec![secret("v")],
        user_claim: "sub".into(),
        issuer: None,
        audience: None,
        issuers: Vec::new(),
    }
}

fn user(rules: &Rules, token: &str) -> Result<User, String> {
    match rules.check(token, NOW) {
        Ok(Checked::Done(user)) => Ok(user),
        Ok(Checked::NeedsKey(_)) => Err("needs a key".into()),
        Err(problem) => Err(format!("{} {problem}", problem.status)),
    }
}

#[test]
fn any_listed_secret_signs_and_no_other() {
    let claims = json!({ "sub": "u", "exp": NOW + 1 });
    assert_eq!(user(&rules(), &secret("o").sign(&claims)), Ok(User::parse("u", false).unwrap()));
    assert_eq!(user(&rules(), &secret("v").sign(&claims)), Ok(User::parse("u", true).unwrap()));
    assert_eq!(user(&rules(), &secret("x").sign(&claims)).unwrap_err(), format!("401 {}", bad_signature()));
}

#[test]
fn bad_claims_are_named() {
    let strict = Rules { issuer: Some("us".into()), audience: Some("likes".into()), ..rules() };
    for (claims, cause) in [
        (json!({ "sub": "u" }), "no numeric \"exp\""),
        (json!({ "sub": "u", "exp": NOW - 30 }), "expired"),
        (json!({ "sub": "u", "exp": NOW + 99, "nbf": NOW + 31 }), "not valid yet"),
        (json!({ "sub": "u", "exp": NOW, "aud": "likes" }), "issuer"),
        (json!({ "sub": "u", "exp": NOW, "iss": "us", "aud": ["mail"] }), "audience"),
        (json!({ "exp": NOW, "iss": "us", "aud": ["mail", "likes"] }), "no \"sub\""),
        (json!({ "sub": "\u{1}u", "exp": NOW, "iss": "us", "aud": "likes" }), "control character"),
    ] {
        let refusal = user(&strict, &secret("n").sign(&claims)).unwrap_err();
        assert!(refusal.starts_with("401") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn another_claim_may_name_the_user_by_number() {
    let rules = Rules { user_claim: "uid".into(), ..rules() };
    assert_eq!(user(&rules, &secret("n").sign(&json!({ "uid": 42, "exp": NOW }))).unwrap().name(), "42");
}

#[test]
fn an_unsigned_token_is_refused() {
    let [header, claims] = [json!({ "alg": "none" }), json!({ "sub": "u", "exp": NOW })]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    assert!(user(&rules(), &format!("{header}.{claims}.")).unwrap_err().contains("algorithm"));
}

fn issuers(entries: Value) -> Vec<Issuer> {
    let with_url = |entry: &Value| {
        let mut entry = entry.clone();
        entry.as_object_mut().unwrap().entry("jwks_url").or_insert("https://id.example/keys".into());
        serde_json::from_value(entry).unwrap()
    };
    entries.as_array().unwrap().iter().map(with_url).collect()
}

#[test]
fn a_token_must_match_all_that_an_entry_of_its_issuer_sets() {
    let issuers = issuers(json!([
        { "issuer": "a", "azp": ["site", "app"], "user_prefix": "a:" },
        { "issuer": "b", "client_id": "site", "audience": "likes", "user_prefix": "" },
        { "issuer": "b", "audience": "site", "user_claim": "uid", "user_prefix": "" },
    ]));
    assert_eq!(Issuer::check_all(&issuers), Ok(()));
    let rules = Rules { issuers, ..rules() };
    for (mut claims, expected) in [
        (json!({ "iss": "a", "azp": "app", "sub": "u" }), Ok((0, "a:u"))),
        (json!({ "iss": "a", "azp": "other", "aud": "site", "sub": "u" }), Err("\"azp\"")),
        (json!({ "iss": "a", "sub": "u" }), Err("\"azp\"")),
        (json!({ "iss": "a", "azp": "app", "sub": "" }), Err("empty")),
        (json!({ "iss": "b", "client_id": "site", "aud": ["likes"], "sub": "u" }), Ok((1, "u"))),
        (json!({ "iss": "b", "aud": "likes", "sub": "u" }), Err("\"client_id\"")),
        (json!({ "iss": "b", "client_id": "site", "sub": "u" }), Err("audience")),
        (json!({ "iss": "b", "aud": "site", "uid": 7 }), Ok((2, "7"))),
        (json!({ "iss": "c", "azp": "app", "sub": "u" }), Err("issuer")),
    ] {
        claims["exp"] = NOW.into();
        let parts = [json!({ "alg": "EdDSA" }), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        match (rules.check(&format!("{}.{}.", parts[0], parts[1]), NOW), expected) {
            (Ok(Checked::NeedsKey(token)), Ok(expected)) => assert_eq!((token.issuer, token.user.name()), expected),
            (Err(problem), Err(cause)) => assert!(problem.detail.contains(cause), "{problem}"),
            _ => panic!("expected {expected:?}"),
        }
    }
}

#[test]
fn an_issuer_that_would_check_too_little_is_refused() {
    for (entries, cause) in [
        (json!([{ "issuer": "a" }]), "needs an audience, an azp or a client_id"),
        (json!([{ "issuer": "a", "azp": [] }]), "needs an audience, an azp or a client_id"),
        (json!([{ "issuer": "a", "azp": "" }]), "empty value"),
        (json!([{ "issuer": "a", "azp": "x", "jwks_url": "keys.json" }]), "needs a jwks_url"),
        (json!([{ "issuer": "a", "azp": "x" }, { "issuer": "b", "azp": "x" }]), "\"a\" needs a user_prefix"),
        (json!([{ "issuer": "a", "azp": "x", "user_prefix": "\u{1}" }]), "control characters"),
        (json!(vec![json!({ "issuer": "a", "azp": "x" }); 17]), "at most 16"),
    ] {
        let refusal = Issuer::check_all(&issuers(entries)).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_key_may_have_null_for_what_it_lacks() {
    let key = json!({ "kty": "RSA", "n": "AQ", "e": "AQAB", "kid": null, "crv": null, "x": null, "y": null });
    let set: KeySet = serde_json::from_value(json!({ "keys": [key] })).unwrap();
    assert!(set.keys[0].algorithm() == Some(Algorithm::Rs256));
}

#[test]
fn a_renewed_visitor_stays_the_same_visitor() {
    let rules = rules();
    let first = rules.mint_visitor(None, [1; 16], NOW).unwrap();
    let returning = rules.returning_visitor(Some(&format!("Bearer {first}")), NOW);
    let second = rules.mint_visitor(returning, [2; 16], NOW + 5).unwrap();
    assert_ne!(first, second);
    assert_eq!(user(&rules, &first).unwrap(), user(&rules, &second).unwrap());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_changed_token_is_refused(at in any::<prop::sample::Index>(), letter in "[A-Za-z0-9.=]") {
        let good = secret("n").sign(&json!({ "sub": "u", "exp": NOW }));
        let (mut changed, at) = (good.clone(), at.index(good.len()));
        changed.replace_range(at..=at, &letter);
        prop_assert_eq!(user(&rules(), &changed).is_ok(), changed == good);
    }
}
