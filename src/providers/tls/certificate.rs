//! `tls_ca` and `tls_certificate`: kept in state, and replaced when they near their end.

use std::net::IpAddr;

use rcgen::ExtendedKeyUsagePurpose as Use;

use super::pki::{self, Algorithm, Authority, Request};
use crate::lang::duration;
use crate::providers::json::with;
use crate::providers::prelude::*;

pub const AUTHORITY: &str = "tls_ca";
pub const LEAF: &str = "tls_certificate";

const USES: [(&str, Use); 4] = [
    ("server_auth", Use::ServerAuth),
    ("client_auth", Use::ClientAuth),
    ("code_signing", Use::CodeSigning),
    ("email_protection", Use::EmailProtection),
];
/// Terraform must be told these. Here the kind of key decides.
const IMPLIED_USES: [&str; 2] = ["digital_signature", "key_encipherment"];

pub fn authority_schema() -> Schema {
    let docs = "A self-signed certificate authority. Its key is kept in state.";
    Schema::new(AUTHORITY, docs, attributes("3650d", [])).refined_by(check)
}

pub fn leaf_schema() -> Schema {
    let own = [
        Attribute::string("ca_cert_pem", "The certificate of the authority that signs.").required(),
        Attribute::string("ca_private_key_pem", "That authority's key.").required().sensitive(),
        Attribute::string_set("dns_names", "The names that it is valid for, which may start with `*.`.")
            .default_empty()
            .canonical(dns_names),
        Attribute::string_set("ip_addresses", "The addresses that it is valid for.")
            .default_empty()
            .canonical(ip_addresses),
        Attribute::string_set(
            "allowed_uses",
            "Of `server_auth`, `client_auth`, `code_signing` and `email_protection`.",
        )
        .default(Value::set(Type::String, ["server_auth".into(), "client_auth".into()]))
        .canonical(uses)
        .mistaken_for(&["uses"]),
    ];
    let docs = "A certificate for a server or a client, signed by an authority.";
    Schema::new(LEAF, docs, attributes("365d", own)).refined_by(check)
}

fn attributes<const N: usize>(validity: &'static str, own: [Attribute; N]) -> Vec<Attribute> {
    let inputs = [
        Attribute::string("common_name", "The subject's name. To Kubernetes, the user.")
            .required()
            .canonical(name_part)
            .mistaken_for(&["subject"]),
        Attribute::string("organization", "The subject's organization. To Kubernetes, the group.")
            .canonical(name_part),
        Attribute::string(
            "private_key_pem",
            "Its key. Left out, a P-256 key is made for each new certificate.",
        )
        .optional_computed()
        .sensitive(),
        Attribute::string("validity", "How long it is valid, as in `90d` or `12h`.")
            .default(validity)
            .canonical(period)
            .equivalent(|stored, config| seconds(stored) == seconds(config))
            .mistaken_for(&["validity_period_hours"]),
    ];
    let rest = [
        // Refresh decides on renewal, and so needs today's value, as it does of a login.
        Attribute::string(
            "renew_before",
            "A plan replaces it from this long before its end. By default, once it has expired.",
        )
        .canonical(period)
        .login()
        .mistaken_for(&["early_renewal_hours"]),
        Attribute::string("cert_pem", "The certificate.").computed(),
        Attribute::string("validity_start_time", "In RFC 3339: five minutes before it was made.").computed(),
        Attribute::string("validity_end_time", "In RFC 3339.").computed(),
        Attribute::string("id", "The serial number, in hex.").computed(),
    ];
    inputs.into_iter().chain(own).map(Attribute::replaces).chain(rest).collect()
}

fn seconds(period: &Value) -> Option<u64> {
    period.as_str().and_then(duration::parse).map(|period| period.as_secs())
}

fn period(value: &Value) -> Checked {
    let valid = seconds(value).is_some_and(|seconds| seconds > 0);
    require(valid, value, "It must be a duration, such as \"12h\" or \"90d\".")
}

fn name_part(value: &Value) -> Checked {
    require(
        value.as_str().is_some_and(|text| !text.is_empty() && !text.contains(char::is_control)),
        value,
        "It must be one line of text, and not empty.",
    )
}

/// The set with each element as `spell` gives it. `wanted` completes "… is not".
fn each(set: &Value, wanted: &str, canonical: impl Fn(&str) -> Option<String>) -> Checked {
    let canonicalized = set.children().map(|element| {
        let canonicalized = element.as_str().and_then(&canonical);
        canonicalized.map(Value::from).ok_or_else(|| format!("{} is not {wanted}.", element.describe()))
    });
    Ok(Value::set(Type::String, canonicalized.collect::<Result<Vec<_>, _>>()?))
}

fn dns_names(set: &Value) -> Checked {
    let is_label = |label: &str| (1..64).contains(&label.len()) && is_alphanumeric_or("-_", label);
    each(set, "a host name in ASCII. Addresses go in `ip_addresses`", |name| {
        let is_name = name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label);
        (is_name && name.parse::<IpAddr>().is_err()).then(|| name.to_ascii_lowercase())
    })
}

fn ip_addresses(set: &Value) -> Checked {
    each(set, "an IP address", |address| Some(address.parse::<IpAddr>().ok()?.to_string()))
}

fn uses(set: &Value) -> Checked {
    let names = USES.map(|(name, _)| name);
    let set = each(set, &format!("one of {}", names.join(", ")), |name| {
        (names.contains(&name) || IMPLIED_USES.contains(&name)).then(|| name.to_owned())
    })?;
    // A certificate that lists no use is good for any.
    if !set.children().filter_map(Value::as_str).any(|name| names.contains(&name)) {
        return Err(format!("It needs at least one of {}.", names.join(", ")));
    }
    Ok(set)
}

/// Keys are checked here, since a `canonical` may not say what is wrong with a secret.
fn check(fields: &mut Fields) -> Vec<Problem> {
    let known = |name| field(fields, name).as_str().map(String::from);
    let mut problems = Vec::new();
    if let Some(Err(why)) = known("private_key_pem").map(|key| pki::public_key_pem(&key)) {
        problems.push(Problem::new("private_key_pem", "this key cannot be used").detail(why));
    }
    if let Some((cert_pem, key_pem)) = known("ca_cert_pem").zip(known("ca_private_key_pem"))
        && let Err(why) = (Authority { cert_pem, key_pem }).check()
    {
        problems.push(Problem::new("ca_cert_pem", "this authority cannot sign").detail(why));
    }
    if let Some((early, validity)) =
        seconds(&field(fields, "renew_before")).zip(seconds(&field(fields, "validity")))
        && early >= validity
    {
        let hint = "Make `renew_before` shorter than `validity`.";
        problems.push(Problem::new("renew_before", "every plan would renew the certificate").hint(hint));
    }
    problems
}

pub fn create(kind: &str, planned: &Attributes) -> Result<Attributes, String> {
    let given = |name| planned.string(name);
    let elements = |name| planned.items(name).iter().filter_map(Json::as_str);
    let is_allowed = |(name, _): &(&str, Use)| elements("allowed_uses").any(|allowed| allowed == *name);
    let request = Request {
        common_name: given("common_name"),
        organization: given("organization"),
        dns_names: elements("dns_names").collect(),
        ip_addresses: elements("ip_addresses").filter_map(|address| address.parse().ok()).collect(),
        uses: USES.into_iter().filter(is_allowed).map(|(_, purpose)| purpose).collect(),
        validity: duration::parse(given("validity")).ok_or("`validity` is not a duration.")?,
    };
    let key_pem = match planned.at("private_key_pem").as_str() {
        Some(key) => key.to_owned(),
        None => pki::generate_key(Algorithm::EcdsaP256)?,
    };
    let cert_pem = match kind {
        AUTHORITY => Authority::self_signed(&request, key_pem.clone())?.cert_pem,
        _ => Authority { cert_pem: given("ca_cert_pem").into(), key_pem: given("ca_private_key_pem").into() }
            .issue(&request, &key_pem)?,
    };
    let facts = pki::facts(&cert_pem)?;
    let made = [
        ("private_key_pem", key_pem),
        ("cert_pem", cert_pem),
        ("validity_start_time", pki::timestamp(facts.not_before)),
        ("validity_end_time", pki::timestamp(facts.not_after)),
        ("id", facts.serial),
    ];
    Ok(with(planned, made.map(|(name, value)| (name, value.into()))))
}

/// Why it must be replaced at the time `now`, in seconds since 1970, if it must.
pub fn due(stored: &Attributes, now: i64) -> Option<String> {
    let Ok(facts) = pki::facts(stored.string("cert_pem")) else {
        return Some("its certificate in state is damaged".into());
    };
    let end = pki::timestamp(facts.not_after);
    let Ok(left @ 1..) = u64::try_from(facts.not_after - now) else {
        return Some(format!("it expired at {end}"));
    };
    let early = stored.at("renew_before").as_str().and_then(duration::parse)?;
    (left <= early.as_secs()).then(|| format!("it expires at {end}, which is within `renew_before`"))
}
