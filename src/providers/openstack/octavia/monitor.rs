//! `openstack_lb_monitor`: the health check of a pool.

use super::{claim, locking, monitors, parent};
use crate::providers::canonical::{is_configured, positive, whole_number};
use crate::providers::openstack::attributes::{admin_state_up, name, tags};
use crate::providers::openstack::prelude::*;

pub const KIND: &str = "openstack_lb_monitor";
const HTTP_DEFAULTS: [(&str, &str); 3] =
    [("http_method", "GET"), ("url_path", "/"), ("expected_codes", "200")];
const HTTP_ONLY: [&str; 5] = ["http_method", "url_path", "expected_codes", "http_version", "domain_name"];

pub struct Monitor;

#[async_trait]
impl Resource for Monitor {
    fn schema(&self) -> Schema {
        let seconds = |name, docs| Attribute::number(name, docs).required().canonical(positive);
        let retries =
            |name, docs| Attribute::number(name, docs).canonical(|count| whole_number(count, 1, 10));
        let attributes = vec![
            name(),
            tags(),
            admin_state_up(),
            Attribute::string("pool_id", "The pool whose members it checks.").refers_to(Component::BackendPool).required().replaces(),
            Attribute::string("type", "The kind of check.")
                .required()
                .one_of(&["TCP", "HTTP", "HTTPS", "PING", "TLS-HELLO", "UDP-CONNECT", "SCTP"])
                .replaces(),
            seconds("delay", "The time between checks, in seconds."),
            seconds("timeout", "How long a check may take, in seconds."),
            retries("max_retries", "How many checks must pass before a member is used, up to 10.").required(),
            retries("max_retries_down", "How many must fail before it no longer is, up to 10.").default(3),
            Attribute::string("http_method", "For HTTP and HTTPS. `GET` when left out.")
                .one_of(&["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT"]),
            Attribute::string("url_path", "For HTTP and HTTPS. `/` when left out.").canonical(url_path),
            Attribute::string("expected_codes", "For HTTP and HTTPS: the statuses that pass, as in `200,202` or `200-204`. `200` when left out.")
                .canonical(expected_codes),
            Attribute::number("http_version", "For HTTP and HTTPS: 1.0 or 1.1.").canonical(http_version),
            Attribute::string("domain_name", "For HTTP 1.1: the `Host` header."),
        ];
        super::schema(KIND, "The health check of a pool's members.", attributes)
            .component(Component::HealthMonitor)
            .claiming(|monitor| {
                Vec::from_iter(claim("the health check of this pool", "pool_id", &[monitor.field("pool_id")]))
            })
            .part_of(&["pool_id"])
            .refined_by(refine)
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::MONITORS), ..monitors() }
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, .. } = found;
        observed.object.set("pool_id", parent(document, "pools"));
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        locking::create(cx, planned, operation).await
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        locking::update(cx, update).await
    }

    async fn delete(&self, cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
        locking::delete(cx, prior, operation).await
    }
}

fn url_path(path: &Value) -> Checked {
    let fits = path.as_str().is_some_and(|path| path.starts_with('/') && !path.contains(char::is_whitespace));
    require(fits, path, "A path starts with `/` and has no blanks.")
}

fn expected_codes(codes: &Value) -> Checked {
    let text = codes.as_str().unwrap_or_default();
    let is_code = |code: &str| code.len() == 3 && code.bytes().all(|digit| digit.is_ascii_digit());
    let fits = match text.split_once('-') {
        Some((first, last)) => is_code(first) && is_code(last),
        None => text == text.trim() && text.split(',').map(str::trim).all(is_code),
    };
    require(fits, codes, "This is not a status, a list as in `200,202`, or a range as in `200-204`.")
}

fn http_version(version: &Value) -> Checked {
    let fits = version.as_i64() == Some(1) || version.to_stored() == 1.1;
    require(fits, version, "This must be 1.0 or 1.1.")
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    let speaks_http = fields.get("type").and_then(Value::as_str).map(|kind| kind.starts_with("HTTP"));
    if speaks_http == Some(false) {
        let misplaced = HTTP_ONLY.into_iter().filter(|name| is_configured(fields, name));
        return misplaced
            .map(|name| Problem::new(name, format!("`{name}` needs the type HTTP or HTTPS")))
            .collect();
    }
    for (name, default) in HTTP_DEFAULTS {
        if let Some(value) = fields.get_mut(name).filter(|value| value.is_null()) {
            *value = speaks_http.map_or(Value::unknown(Type::String), |_| default.into());
        }
    }
    let is_old =
        fields.get("http_version").is_none_or(|version| version.is_null() || version.as_i64() == Some(1));
    let needs_new = is_old && is_configured(fields, "domain_name");
    Vec::from_iter(needs_new.then(|| Problem::new("domain_name", "`domain_name` needs `http_version = 1.1`")))
}
