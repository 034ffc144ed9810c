//! Limits for each project and service. A limit of -1 means none.

use serde_json::{Value, json};

use super::cloud::{Cloud, Kind};
use super::fields::{Type, convert};
use super::json::Json;
use super::reply::{Result, refuse};
use super::request::Request;

pub struct Quotas {
    pub service: &'static str,
    pub defaults: &'static [(&'static str, i64)],
}

impl Quotas {
    fn key(&self, project: &str) -> String {
        format!("{}/{project}", self.service)
    }

    pub fn limits(&self, cloud: &Cloud, project: &str) -> Value {
        let defaults: Value = self.defaults.iter().copied().collect();
        match cloud.get(Kind::Quota, &self.key(project)) {
            Some(stored) => defaults.with(&stored["limits"]),
            None => defaults,
        }
    }

    /// Each limit beside its use: `{"limit": …, "reserved": 0, "<used_key>": …}`.
    pub fn details(&self, cloud: &Cloud, project: &str, used_key: &str, used: impl Fn(&str) -> i64) -> Value {
        let detail = |name, limit| json!({"limit": limit, "reserved": 0, used_key: used(name)});
        let limits = self.limits(cloud, project);
        limits.entries().map(|(name, limit)| (name.clone(), detail(name, limit))).collect()
    }

    /// The limit, if `total` would pass it.
    pub fn exceeded(&self, cloud: &Cloud, project: &str, name: &str, total: i64) -> Option<i64> {
        self.limits(cloud, project)[name].as_i64().filter(|limit| (0..total).contains(limit))
    }

    pub fn set(&self, cloud: &mut Cloud, project: &str, changes: &Value) {
        let limits = self.limits(cloud, project).with(changes);
        cloud.put(Kind::Quota, json!({"id": self.key(project), "limits": limits}));
    }

    /// Answers a GET, or an administrator's PUT of the limits under `key`, with the project's limits.
    pub fn read_or_write(
        &self,
        cloud: &mut Cloud,
        request: &Request,
        project: &str,
        key: &str,
    ) -> Result<Value> {
        check_access(request, project)?;
        if request.method == "PUT" {
            let names: Vec<_> = self.defaults.iter().map(|(name, _)| *name).collect();
            let asked = request.body[key].pick(&names);
            let limits = convert(key, Type::Map(&Type::Int(-1, i32::MAX as i64)), &asked, 0);
            self.set(
                cloud,
                project,
                &limits.map_err(|violation| violation.as_json_schema_error(key, &asked))?,
            );
        }
        Ok(self.limits(cloud, project))
    }
}

pub fn check_access(request: &Request, project: &str) -> Result<()> {
    if !request.caller.admin && (request.method != "GET" || project != request.caller.project) {
        refuse!(403, "Policy doesn't allow this quota operation to be performed.");
    }
    Ok(())
}
