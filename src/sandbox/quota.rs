//! Limits for each project and service. A limit of -1 means none.

use super::prelude::*;

const LIMIT: Type = Type::Int(-1, i32::MAX as i64);

pub struct Quotas {
    pub service: &'static str,
    pub defaults: &'static [(&'static str, i64)],
}

impl Quotas {
    fn key(&self, project: &str) -> String {
        format!("{}/{project}", self.service)
    }

    pub fn limits(&self, cloud: &Cloud, project: &str) -> Value {
        let stored = cloud.get(Kind::Quota, &self.key(project)).unwrap_or_default();
        Value::from_iter(self.defaults.iter().copied()).with(&stored["limits"])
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

    /// Whether `used` leaves no room for one more.
    pub fn is_full(&self, cloud: &Cloud, project: &str, name: &str, used: i64) -> bool {
        self.exceeded(cloud, project, name, used + 1).is_some()
    }

    pub fn set(&self, cloud: &mut Cloud, project: &str, changes: &Value) {
        let limits = self.limits(cloud, project).with(changes);
        cloud.put(Kind::Quota, json!({"id": self.key(project), "limits": limits}));
    }

    /// Answers a GET, or an administrator's PUT of the limits under `key`, with the project's limits.
    pub fn handle(&self, cloud: &mut Cloud, request: &Request, project: &str, key: &str) -> Result<Value> {
        check_access(request, project)?;
        if request.method == "PUT" {
            let names: Vec<_> = self.defaults.iter().map(|(name, _)| *name).collect();
            let asked = request.body[key].pick(&names);
            self.set(cloud, project, &check_value(key, Type::Map(&LIMIT), &asked, 0)?);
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
