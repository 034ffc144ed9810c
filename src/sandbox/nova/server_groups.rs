//! Nova's server groups. The scheduler in `transitions` applies their policies.

use super::QUOTAS;
use crate::sandbox::prelude::*;

const KEY: &str = "server_group";
/// The microversion from which a group has one `policy` in place of `policies`.
const SINGLE_POLICY: u32 = 64;
const POLICY: Type = Type::Choice(&["anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity"]);
const NAME: Field = required("name", Type::Name);
const OLD_FIELDS: &[Field] = &[NAME, required("policies", Type::List(&POLICY))];
const FIELDS: &[Field] = &[
    NAME,
    required("policy", POLICY),
    field("rules", Type::Object(&[field("max_server_per_host", POSITIVE)])),
];

pub fn find(cloud: &Cloud, caller: &Caller, id: &str) -> Result<Object> {
    caller.find(cloud, Kind::ServerGroup, "Instance group", id)
}

pub fn handle(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Result<Reply> {
    let caller = &request.caller;
    match (request.method.as_str(), path) {
        ("POST", []) => create(cloud, request),
        ("GET", []) => {
            let number = |name| request.param(name).and_then(|text| text.parse().ok());
            let groups = cloud.referring(Kind::ServerGroup, "project_id", &caller.project).into_iter();
            // This list has no links: a client pages by `offset`, and only if it knows to.
            let page = groups.skip(number("offset").unwrap_or(0)).take(number("limit").unwrap_or(1000));
            Ok(Reply::list("server_groups", page.map(|group| view(cloud, request, &group))))
        }
        ("GET", [id]) => Ok(Reply::show(KEY, view(cloud, request, &*find(cloud, caller, id)?))),
        ("DELETE", [id]) => {
            find(cloud, caller, id)?;
            cloud.remove(Kind::ServerGroup, id);
            Ok(Reply::empty(204))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn create(cloud: &mut Cloud, request: &Request) -> Result<Reply> {
    let fields = if request.minor >= SINGLE_POLICY { FIELDS } else { OLD_FIELDS };
    let given = request.check(fields, KEY, Mode::Create)?;
    let Some(policy) = given.non_empty("policy").or(given.texts("policies").next()) else {
        refuse!(400, "Invalid input for field/attribute policies. Value: []. [] is too short")
    };
    if given["rules"].entries().next().is_some() && policy != "anti-affinity" {
        refuse!(400, "Only anti-affinity policy supports rules.");
    }
    let project = &request.caller.project;
    let used = cloud.count(Kind::ServerGroup, "project_id", project);
    if QUOTAS.is_full(cloud, project, "server_groups", used) {
        refuse!(403, "Quota exceeded, too many server groups.");
    }
    let group = json!({
        "id": new_id(), "name": given["name"], "policy": policy, "rules": json!({}).with(&given["rules"]),
        "project_id": project, "user_id": request.caller.user,
    });
    let group = cloud.put(Kind::ServerGroup, group);
    Ok(Reply::show(KEY, view(cloud, request, &group)))
}

fn view(cloud: &Cloud, request: &Request, group: &Value) -> Value {
    let members = cloud.referring(Kind::Server, "group_id", group.id());
    let view =
        group.public().with(&json!({"members": members.iter().map(|server| server.id()).collect_vec()}));
    if request.minor >= SINGLE_POLICY {
        return view;
    }
    view.without(&["rules", "policy"]).with(&json!({"policies": [group["policy"]], "metadata": {}}))
}
