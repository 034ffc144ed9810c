//! Keypairs, which belong to a user rather than a project.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};

use super::QUOTAS;
use crate::sandbox::prelude::*;

const KEY: &str = "keypair";
const SUMMARY: [&str; 4] = ["name", "public_key", "fingerprint", "type"];
const FIELDS: &[Field] = &[
    required("name", Type::Name),
    field("public_key", Type::Text(usize::MAX)),
    field("type", Type::Choice(&["ssh", "x509"])).since(2),
    field("user_id", Type::Name).since(10),
];

fn key(user: &str, name: &str) -> String {
    format!("{user}/{name}")
}

pub fn find(cloud: &Cloud, caller: &Caller, name: &str) -> Option<Object> {
    cloud.get(Kind::Keypair, &key(&caller.user, name))
}

pub fn handle(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Result<Reply> {
    let user =
        request.param("user_id").or(request.body[KEY].non_empty("user_id")).unwrap_or(&request.caller.user);
    if user != request.caller.user && !request.caller.admin {
        refuse!(403, "Policy doesn't allow os_compute_api:os-keypairs to be performed.");
    }
    let find = |name: &str| match cloud.get(Kind::Keypair, &key(user, name)) {
        Some(keypair) => Ok(keypair),
        None => refuse!(404, "Keypair {name} not found for user {user}"),
    };
    let status = |old, new| if request.minor >= 2 { new } else { old };
    match (request.method.as_str(), path) {
        ("POST", []) => {
            let keypair = create(cloud, request, user)?;
            let view = keypair.pick(&SUMMARY).with(&keypair.pick(&["user_id"]));
            Ok(Reply::wrapped(status(200, 201), KEY, view))
        }
        ("GET", []) => {
            let marker = request.param("marker");
            let mut keypairs = cloud.referring(Kind::Keypair, "user_id", user);
            keypairs.retain(|keypair| marker.is_none_or(|marker| keypair.text("name") > marker));
            let sorted = keypairs.iter().sorted_by_key(|keypair| keypair.id());
            Ok(Reply::list("keypairs", sorted.map(|keypair| json!({KEY: keypair.pick(&SUMMARY)}))))
        }
        ("GET", [name]) => {
            let keypair = find(name)?;
            let row =
                json!({"id": serial(&keypair), "deleted": false, "deleted_at": null, "updated_at": null});
            Ok(Reply::show(KEY, keypair.public().with(&row)))
        }
        ("DELETE", [name]) => {
            let keypair = find(name)?;
            cloud.remove(Kind::Keypair, keypair.id());
            Ok(Reply::empty(status(202, 204)))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn create(cloud: &mut Cloud, request: &Request, user: &str) -> Result<Object> {
    let given = request.check(FIELDS, KEY, Mode::Create)?;
    let name = given.text("name");
    let punctuation = if request.minor >= 92 { "_- @." } else { "_- " };
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c)) {
        refuse!(400, "Keypair data is invalid: Keypair name contains unsafe characters");
    }
    let used = cloud.count(Kind::Keypair, "user_id", user);
    if QUOTAS.is_full(cloud, &request.caller.project, "key_pairs", used) {
        refuse!(403, "Quota exceeded, too many key pairs.");
    }
    let Some(public_key) = given.non_empty("public_key").filter(|_| given["type"] != "x509") else {
        return Err(ApiError::not_simulated("generated or X.509 keypairs; send an SSH public key"));
    };
    let Some(fingerprint) = fingerprint(public_key) else {
        refuse!(400, "Keypair data is invalid: failed to generate fingerprint")
    };
    if cloud.get(Kind::Keypair, &key(user, name)).is_some() {
        refuse!(409, "Key pair '{name}' already exists.");
    }
    let keypair = json!({
        "id": key(user, name), "name": name, "public_key": public_key, "fingerprint": fingerprint,
        "type": "ssh", "user_id": user, "created_at": cloud.time(".000000"),
    });
    Ok(cloud.put(Kind::Keypair, keypair))
}

/// The MD5 of an OpenSSH public key, whose data must start with the key's type.
fn fingerprint(public_key: &str) -> Option<String> {
    let mut words = public_key.split_whitespace();
    let (kind, data) = (words.next()?, STANDARD.decode(words.next()?).ok()?);
    let material = data.get(4..)?.strip_prefix(kind.as_bytes())?;
    (material.len() > 32).then(|| Md5::digest(&data).iter().map(|byte| format!("{byte:02x}")).join(":"))
}
