//! Nova's server groups. The scheduler in `transitions` applies their policies.

use serde_json::{Value, json};

use super::QUOTAS;
use crate::sandbox::cloud::{Cloud, Kind, new_id};
use crate::sandbox::fields::{Field, Mode, POSITIVE, Type, check_json_schema, field};
use crate::sandbox::json::Json;
use crate::sandbox::reply::{ApiError, Reply, Result, refuse};
use crate::sandbox::request::Request;

const KEY: &str = "server_group";
/// The microversion from which a group has one `policy` in place of `policies`.
const SINGLE_POLICY: u32 = 64;
const POLICY: Type = Type::Choice(&["anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity"]);
const NAME: Field = field("name", Type::Name).required();
const OLD_FIELDS: &[Field] = &[NAME, field("policies", Type::List(&POLICY)).required()];
const FIELDS: &[Field] = &[
    NAME,
    field("policy", POLICY).required(),
    field("rules", Type::Object(&[field("max_server_per_host", POSITIVE)])),
];

pub fn handle(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Result<Reply> {
    let find = |id: &str| match request.caller.find(cloud, Kind::ServerGroup, id) {
        Some(group) => Ok(group),
        None => refuse!(404, "Instance group {id} could not be found."),
    };
    match (request.method.as_str(), path) {
        ("POST", []) => create(cloud, request),
        ("GET", []) => {
            let number = |name| request.param(name).and_then(|text| text.parse().ok());
            let groups =
                cloud.referring(Kind::ServerGroup, "project_id", &request.caller.project).into_iter();
            // This list has no links: a client pages by `offset`, and only if it knows to.
            let page = groups.skip(number("offset").unwrap_or(0)).take(number("limit").unwrap_or(1000));
            Ok(Reply::wrapped(
                200,
                "server_groups",
                page.map(|group| view(cloud, request, &group)).collect::<Value>(),
            ))
        }
        ("GET", [id]) => Ok(Reply::wrapped(200, KEY, view(cloud, request, &*find(id)?))),
        ("DELETE", [id]) => {
            find(id)?;
            cloud.remove(Kind::ServerGroup, id);
            Ok(Reply::empty(204))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn create(cloud: &mut Cloud, request: &Request) -> Result<Reply> {
    let fields = if request.minor >= SINGLE_POLICY { FIELDS } else { OLD_FIELDS };
    let given = check_json_schema(fields, &request.body, KEY, Mode::Create, request.minor)?;
    let Some(policy) = given.given("policy").or(given.texts("policies").next()) else {
        refuse!(400, "Invalid input for field/attribute policies. Value: []. [] is too short")
    };
    if given["rules"].entries().next().is_some() && policy != "anti-affinity" {
        refuse!(400, "Only anti-affinity policy supports rules.");
    }
    let project = &request.caller.project;
    let total = cloud.count(Kind::ServerGroup, "project_id", project) + 1;
    if QUOTAS.exceeded(cloud, project, "server_groups", total).is_some() {
        refuse!(403, "Quota exceeded, too many server groups.");
    }
    let group = json!({
        "id": new_id(), "name": given["name"], "policy": policy, "rules": json!({}).with(&given["rules"]),
        "project_id": project, "user_id": request.caller.user,
    });
    let group = cloud.put(Kind::ServerGroup, group);
    Ok(Reply::wrapped(200, KEY, view(cloud, request, &group)))
}

fn view(cloud: &Cloud, request: &Request, group: &Value) -> Value {
    let members = cloud.referring(Kind::Server, "group_id", group.id());
    let mut view = group.public();
    view.set("members", members.iter().map(|server| server.id()).collect::<Value>());
    if request.minor < SINGLE_POLICY {
        view.unset("rules");
        let policy = view.unset("policy");
        view.merge(&json!({"policies": [policy], "metadata": {}}));
    }
    view
}
