//! Keystone's application credentials: their routes, and the check of a login that uses one.

use aws_lc_rs::digest;
use chrono::{DateTime, NaiveDateTime};

use super::{collection, forbidden, role};
use crate::sandbox::prelude::*;
use crate::sandbox::seed::Account;

const KEY: &str = "application_credential";
const FIELDS: &[Field] = &[
    required("name", Type::Name),
    nullable("description", Type::Text(usize::MAX)),
    nullable("secret", Type::Text(usize::MAX)),
    nullable("expires_at", Type::Text(64)),
    nullable("roles", Type::List(&Type::Any)),
    nullable("unrestricted", Type::Flag),
    nullable("access_rules", Type::List(&Type::Any)),
];

pub fn handle(cloud: &mut Cloud, request: &Request, owner: &Account, path: &[&str]) -> Result<Reply> {
    if request.method != "GET" && request.caller.restricted {
        refuse!(
            403,
            "You are not authorized to perform the requested action: Using method 'application_credential' \
             is not allowed for managing additional application credentials."
        );
    }
    let find = |id: &str| match cloud.get(Kind::Credential, id) {
        Some(credential) if credential["user_id"] == owner.user_id() => Ok(credential),
        Some(_) => Err(not_owner(request, path)),
        None => Err(missing(id)),
    };
    match (request.method.as_str(), path) {
        ("POST", []) => create(cloud, request, owner),
        ("GET", []) => {
            if let Some((key, _)) = request.query.iter().find(|(key, _)| key != "name") {
                refuse!(400, "Additional properties are not allowed ('{key}' was unexpected)");
            }
            let mut owned = cloud.referring(Kind::Credential, "user_id", &owner.user_id());
            listing::filter(request, &mut owned, |key| key == "name");
            let views = owned.iter().map(|credential| view(request, credential)).collect();
            Ok(collection(request, "application_credentials", views))
        }
        ("GET", [id]) => Ok(Reply::show(KEY, view(request, &*find(id)?))),
        ("DELETE", [id]) => {
            find(id)?;
            cloud.remove(Kind::Credential, id);
            Ok(Reply::empty(204))
        }
        _ => refuse!(405, "The method is not allowed for the requested URL."),
    }
}

pub fn not_owner(request: &Request, path: &[&str]) -> ApiError {
    forbidden(match (request.method.as_str(), path) {
        ("GET", []) => "list_application_credentials",
        ("GET", _) => "get_application_credential",
        ("DELETE", _) => "delete_application_credential",
        _ => "create_application_credential",
    })
}

fn find_by_name(cloud: &Cloud, owner: &Account, name: &Value) -> Option<Object> {
    let owned = cloud.referring(Kind::Credential, "user_id", &owner.user_id());
    owned.into_iter().find(|credential| credential["name"] == *name)
}

fn missing(id: &str) -> ApiError {
    api_error!(404, "Could not find Application Credential: {id}.")
}

fn view(request: &Request, credential: &Value) -> Value {
    let (user, id) = (credential.text("user_id"), credential.id());
    let link = format!("{}/v3/users/{user}/application_credentials/{id}", request.root);
    credential.public().with(&json!({"links": {"self": link}}))
}

fn create(cloud: &mut Cloud, request: &Request, owner: &Account) -> Result<Reply> {
    let given = request.check(FIELDS, KEY, Mode::Create)?;
    if owner.user_id() != request.caller.user {
        refuse!(403, "Cannot create an application credential for another user.");
    }
    if find_by_name(cloud, owner, &given["name"]).is_some() {
        refuse!(
            409,
            "Conflict occurred attempting to store application_credential - Duplicate entry found with name {}.",
            given.text("name")
        );
    }
    let expires = given.non_empty("expires_at").map(|text| future_time(cloud, text)).transpose()?;
    let secret = given.non_empty("secret").map_or_else(|| new_hex() + &new_hex(), str::to_owned);
    let mut credential = json!({
        "id": new_hex(), "name": given["name"], "description": given["description"],
        "user_id": owner.user_id(), "project_id": owner.project_id(), "system": null,
        "expires_at": expires.map(|time| time.format("%Y-%m-%dT%H:%M:%S%.6f").to_string()),
        "unrestricted": given["unrestricted"], "roles": roles(owner, given.items("roles"))?,
        "_secret": hash(&secret),
    });
    let rules = given.items("access_rules").iter().map(|rule| json!({"id": new_hex()}).with(rule));
    if rules.len() > 0 {
        credential.set("access_rules", rules.collect::<Value>());
    }
    let credential = cloud.put(Kind::Credential, credential);
    Ok(Reply::wrapped(201, KEY, view(request, &credential).with(&json!({"secret": secret}))))
}

/// The roles asked for and what `member` implies, or else all of the owner's.
fn roles(owner: &Account, asked: &[Value]) -> Result<Vec<Value>> {
    let held = || owner.roles.iter().map(|name| role(name).with(&json!({"domain_id": null})));
    if asked.is_empty() {
        return Ok(held().collect());
    }
    let find = |asked: &Value| {
        let wanted = asked.non_empty("id").unwrap_or(asked.text("name"));
        match held().find(|role| role.has_id_or_name(wanted)) {
            Some(role) => Ok(role),
            None if wanted == "admin" => refuse!(
                400,
                "Invalid application credential: Cannot create an application credential with unassigned role"
            ),
            None => refuse!(404, "Role {wanted} is not defined"),
        }
    };
    let mut roles = asked.iter().map(find).collect::<Result<Vec<_>>>()?;
    let has = |name: &str| roles.iter().any(|role| role["name"] == name);
    if has("member") && !has("reader") {
        roles.push(find(&json!({"name": "reader"}))?);
    }
    Ok(roles)
}

fn parse_time(text: &str) -> Option<NaiveDateTime> {
    DateTime::parse_from_rfc3339(text).map(|time| time.naive_utc()).or_else(|_| text.parse()).ok()
}

fn future_time(cloud: &Cloud, text: &str) -> Result<NaiveDateTime> {
    match parse_time(text) {
        Some(time) if time.and_utc() > cloud.now => Ok(time),
        Some(_) => refuse!(400, "The 'expires_at' must not be before now."),
        None => refuse!(400, "Timestamp not in expected format."),
    }
}

/// Microseconds since the epoch.
pub fn expiry(credential: &Value) -> Option<i64> {
    Some(parse_time(credential.non_empty("expires_at")?)?.and_utc().timestamp_micros())
}

/// The credential that a login names, by id or by name and owner, if the secret is right.
pub fn verify(cloud: &Cloud, asked: &Value, owner: Option<Account>) -> Result<Object> {
    let named = || find_by_name(cloud, &owner?, &asked["name"]);
    let credential = match asked.non_empty("id") {
        Some(id) => cloud.get(Kind::Credential, id).ok_or_else(|| missing(id))?,
        None => named().ok_or_else(ApiError::unauthorized)?,
    };
    let expired = expiry(&credential).is_some_and(|time| time <= cloud.now.timestamp_micros());
    if expired || credential["_secret"] != hash(asked.text("secret")) {
        return Err(ApiError::unauthorized());
    }
    Ok(credential)
}

/// A credential with access rules may make only the requests that one of them names.
pub fn check_access_rules(service: &str, request: &Request) -> Result<()> {
    let fits = |rule: &Value| {
        let parts =
            rule.text("path").split("**").map(|part| part.split('*').map(regex::escape).join("[^/]+"));
        let pattern = regex::Regex::new(&format!("^{}$", parts.format(".*")));
        pattern.is_ok_and(|pattern| pattern.is_match(&request.path))
    };
    let rules = &request.caller.access_rules;
    let mut own = rules.iter().filter(|rule| rule["service"] == service && rule["method"] == request.method);
    if rules.is_empty() || own.any(fits) { Ok(()) } else { Err(ApiError::unauthorized()) }
}

fn hash(secret: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, secret.as_bytes()))
}
