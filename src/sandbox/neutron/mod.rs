//! Neutron: its routes, and the lifecycle that all of its resources share.

mod addresses;
mod floating_ips;
mod groups;
mod input;
mod networks;
mod ports;
mod routers;
mod rules;
mod subnets;
mod tags;

use std::fmt::Display;

use super::prelude::*;
use super::quota::{self, Quotas};

pub use addresses::holder as address_holder;
use groups::GROUPS;
pub use groups::default_id as default_group_id;
pub use networks::NETWORKS;
pub use ports::{PORTS, remove as remove_port};
pub use subnets::SUBNETS;

pub const SERVICE: Service = Service {
    prefix: "network",
    name: "neutron",
    catalog_type: "network",
    catalog_path: "",
    microversions: None,
    discovery: |request, path| {
        path.is_empty().then(|| Reply::list("versions", [version(request, "v2.0", "/v2.0/", &Value::Null)]))
    },
    handle,
    error_body: |error| {
        let kind =
            error.kind.map_or_else(|| format!("HTTP{}", error.reason().replace(' ', "")), str::to_owned);
        json!({"NeutronError": {"type": kind, "message": error.message, "detail": ""}})
    },
};

pub const QUOTAS: Quotas = Quotas {
    service: "network",
    defaults: &[
        ("network", 100),
        ("subnet", 100),
        ("subnetpool", -1),
        ("port", 500),
        ("router", 10),
        ("floatingip", 50),
        ("rbac_policy", 10),
        ("security_group", 10),
        ("security_group_rule", 100),
    ],
};

const RESOURCES: &[&Resource] =
    &[&NETWORKS, &SUBNETS, &PORTS, &routers::ROUTERS, &GROUPS, &rules::RULES, &floating_ips::FLOATING_IPS];

/// What `/v2.0/extensions` lists. No route depends on it.
const EXTENSIONS: &[&str] = &[
    "allowed-address-pairs",
    "binding",
    "ext-gw-mode",
    "external-net",
    "extraroute",
    "extraroute-atomic",
    "filter-validation",
    "net-mtu",
    "pagination",
    "port-security",
    "quota_details",
    "quotas",
    "revision-if-match",
    "router",
    "security-group",
    "sorting",
    "standard-attr-description",
    "standard-attr-revisions",
    "standard-attr-tag",
];

pub struct Resource {
    kind: Kind,
    /// Its key in bodies and quotas. The plural adds `s`; the path also turns `_` into `-`.
    name: &'static str,
    fields: &'static [Field],
    /// Fields that only Neutron sets, besides those that every resource has.
    computed: &'static [&'static str],
    missing: fn(&str) -> ApiError,
    /// Completes a new object, which holds the request and the standard fields.
    create: fn(&mut Cloud, &Caller, Value) -> Result<Value>,
    /// Gives the object as it is after the changes.
    update: fn(&mut Cloud, &Caller, &Value, &Value) -> Result<Value>,
    /// Refuses, or removes what is deleted along with the object.
    delete: fn(&mut Cloud, &Caller, &Value) -> Result<()>,
    view: fn(&Cloud, &Value) -> Value,
}

impl Resource {
    fn plural(&self) -> String {
        format!("{}s", self.name)
    }

    /// The object, if the caller may see it.
    pub fn find(&self, cloud: &Cloud, caller: &Caller, id: &str) -> Result<Object> {
        let object = cloud.get(self.kind, id).filter(|object| is_visible(caller, object));
        object.ok_or_else(|| (self.missing)(id))
    }

    fn find_own(&self, cloud: &Cloud, caller: &Caller, id: &str, action: &str) -> Result<Object> {
        let object = self.find(cloud, caller, id)?;
        if caller.owns(&object) { Ok(object) } else { Err(disallowed(&format!("{action}_{}", self.name))) }
    }

    /// Creates an object from fields that are already checked.
    pub fn insert(&self, cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<Object> {
        let asked = given.non_empty("project_id").or(given.non_empty("tenant_id"));
        let project = asked.unwrap_or(&caller.project);
        if project != caller.project && !caller.admin {
            refuse!(
                400,
                "Specifying 'project_id' or 'tenant_id' other than the authenticated project in request \
                 requires admin privileges"
            );
        }
        let used = cloud.count(self.kind, "project_id", project);
        if !project.is_empty() && QUOTAS.is_full(cloud, project, self.name, used) {
            refuse!(409, OverQuota, "Quota exceeded for resources: ['{}'].", self.name);
        }
        let object = standard_fields(cloud, project).with(&given);
        let object = (self.create)(cloud, caller, object)?;
        Ok(cloud.put(self.kind, object))
    }

    pub fn change(&self, cloud: &mut Cloud, caller: &Caller, old: &Value, changes: &Value) -> Result<Object> {
        let object = (self.update)(cloud, caller, old, changes)?;
        Ok(save(cloud, self.kind, object))
    }
}

fn is_visible(caller: &Caller, object: &Value) -> bool {
    caller.owns(object) || ["shared", "_shared", "router:external"].iter().any(|key| object.flag(key))
}

fn disallowed(rule: &str) -> ApiError {
    api_error!(403, PolicyNotAuthorized, "rule:{rule} is disallowed by policy")
}

fn bad_request(resource: &str, message: impl Display) -> ApiError {
    api_error!(400, BadRequest, "Bad {resource} request: {message}.")
}

fn invalid_input(message: impl Display) -> ApiError {
    api_error!(400, InvalidInput, "Invalid input for operation: {message}.")
}

fn handle(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Result<Reply> {
    let extension = |alias: &str| json!({"alias": alias, "name": alias, "description": "", "links": []});
    match (request.method.as_str(), path) {
        ("GET", ["v2.0"]) => Ok(Reply::list("resources", [])),
        ("GET", ["v2.0", "extensions"]) => {
            Ok(Reply::list("extensions", EXTENSIONS.iter().copied().map(extension)))
        }
        ("GET", ["v2.0", "extensions", alias]) if EXTENSIONS.contains(alias) => {
            Ok(Reply::show("extension", extension(alias)))
        }
        ("GET" | "PUT", ["v2.0", "quotas", project]) => {
            Ok(Reply::show("quota", QUOTAS.handle(cloud, request, project, "quota")?))
        }
        ("GET", ["v2.0", "quotas", project, "details" | "details.json"]) => {
            quota::check_access(request, project)?;
            let used = |name: &str| {
                let resource = RESOURCES.iter().find(|resource| resource.name == name);
                resource.map_or(0, |resource| cloud.count(resource.kind, "project_id", project))
            };
            Ok(Reply::show("quota", QUOTAS.details(cloud, project, "used", used)))
        }
        (_, ["v2.0", collection, rest @ ..]) => {
            let resource =
                RESOURCES.iter().find(|resource| resource.plural() == collection.replace('-', "_"));
            dispatch(cloud, request, resource.ok_or_else(ApiError::no_route)?, rest)
        }
        _ => Err(ApiError::no_route()),
    }
}

fn dispatch(cloud: &mut Cloud, request: &Request, resource: &Resource, path: &[&str]) -> Result<Reply> {
    let caller = &request.caller;
    let show = |cloud: &Cloud, object: &Value| {
        Reply::show(resource.name, listing::trim(request, (resource.view)(cloud, object)))
    };
    match (request.method.as_str(), path) {
        ("GET", []) => list(cloud, request, resource),
        ("POST", []) => post(cloud, request, resource),
        ("GET", [id]) => Ok(show(cloud, &*resource.find(cloud, caller, id)?)),
        ("PUT", [id]) => {
            let changes = input::check(resource, &request.body[resource.name], Mode::Update)?;
            let object = resource.find_own(cloud, caller, id, "update")?;
            check_revision(request, &object)?;
            let updated = resource.change(cloud, caller, &object, &changes)?;
            Ok(show(cloud, &updated))
        }
        ("DELETE", [id]) => {
            let object = resource.find_own(cloud, caller, id, "delete")?;
            check_revision(request, &object)?;
            (resource.delete)(cloud, caller, &object)?;
            cloud.remove(resource.kind, id);
            Ok(Reply::empty(204))
        }
        (_, [id, "tags", rest @ ..]) if resource.kind != Kind::Rule => {
            let object = resource.find_own(cloud, caller, id, "update")?;
            tags::handle(cloud, request, resource.kind, &object, rest)
        }
        ("PUT", [id, action]) if resource.kind == Kind::Router => {
            let router = resource.find_own(cloud, caller, id, "update")?;
            routers::act(cloud, request, &router, action)
        }
        _ => Err(ApiError::no_route()),
    }
}

fn list(cloud: &mut Cloud, request: &Request, resource: &Resource) -> Result<Reply> {
    input::check_filters(resource, request)?;
    if resource.kind == Kind::SecurityGroup {
        groups::default_group(cloud, &request.caller.project);
    }
    let mut objects = cloud.all(resource.kind).filter(|object| is_visible(&request.caller, object)).collect();
    listing::filter(request, &mut objects, |key| key != "fixed_ips");
    ports::filter_by_address(request, &mut objects);
    let page = Paging { bad_marker_status: 404, ..Paging::ASCENDING }.page(cloud, request, objects)?;
    let view = |object: &Value| listing::trim(request, (resource.view)(cloud, object));
    Ok(page.linked(request, &resource.plural(), view))
}

fn post(cloud: &mut Cloud, request: &Request, resource: &Resource) -> Result<Reply> {
    let mut create_one = |body: &Value| {
        let given = input::check(resource, body, Mode::Create)?;
        let object = resource.insert(cloud, &request.caller, given)?;
        Ok((resource.view)(cloud, &object))
    };
    let Some(batch) = request.body[resource.plural()].as_array() else {
        return Ok(Reply::wrapped(201, resource.name, create_one(&request.body[resource.name])?));
    };
    if batch.is_empty() {
        refuse!(400, "Resources required");
    }
    if resource.kind == Kind::Rule {
        rules::check_batch(batch)?;
    }
    Ok(Reply::wrapped(201, &resource.plural(), batch.iter().map(create_one).collect::<Result<Value>>()?))
}

fn standard_fields(cloud: &Cloud, project: &str) -> Value {
    json!({
        "id": new_id(), "project_id": project, "tenant_id": project, "description": "", "tags": [],
        "created_at": cloud.time("Z"), "updated_at": cloud.time("Z"), "revision_number": 1,
    })
}

/// Stores an object as its next revision.
fn save(cloud: &mut Cloud, kind: Kind, object: Value) -> Object {
    let revision =
        json!({"revision_number": object.int("revision_number") + 1, "updated_at": cloud.time("Z")});
    cloud.put(kind, object.with(&revision))
}

/// Sets some fields of an object, if it exists, as its next revision.
pub fn revise(cloud: &mut Cloud, kind: Kind, id: &str, changes: &Value) {
    if let Some(object) = cloud.get(kind, id) {
        save(cloud, kind, Value::clone(&object).with(changes));
    }
}

fn check_revision(request: &Request, object: &Value) -> Result<()> {
    let header = request.header("if-match").unwrap_or_default().trim_matches('"');
    match header.strip_prefix("revision_number=") {
        Some(wanted) if wanted.parse() != Ok(object.int("revision_number")) => refuse!(
            412,
            RevisionNumberConstraintFailed,
            "Constrained to {wanted}, but current revision is {}",
            object["revision_number"]
        ),
        _ => Ok(()),
    }
}
