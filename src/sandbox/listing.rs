//! Filters, sorting and pages, which the services' lists share.

use url::form_urlencoded::Serializer;

use super::prelude::*;

/// The parameters that name no field: those of paging, sorting and tags.
pub const CONTROLS: [&str; 11] = [
    "limit",
    "marker",
    "fields",
    "sort",
    "sort_key",
    "sort_dir",
    "page_reverse",
    "tags",
    "tags-any",
    "not-tags",
    "not-tags-any",
];

/// Whether a field has the value that a query spells. A list matches by any of its items.
pub fn equals(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Null => false,
        // The services' databases compare text without regard to case.
        Value::String(text) => text.eq_ignore_ascii_case(wanted),
        Value::Array(items) => items.iter().any(|item| equals(item, wanted)),
        Value::Object(_) => wanted.split_once('=').is_some_and(|(key, wanted)| equals(&value[key], wanted)),
        other => python_str(other).eq_ignore_ascii_case(wanted),
    }
}

/// Applies the tag filters and each parameter that `is_filter` accepts. A repeated key means "or".
pub fn filter(request: &Request, objects: &mut Vec<Object>, is_filter: impl Fn(&str) -> bool) {
    for key in request.query.iter().map(|(key, _)| key.as_str()).unique() {
        let wanted: Vec<_> = request.params(key).collect();
        let tags: Vec<_> = wanted.iter().flat_map(|list| list.split(',')).collect();
        let tags_held = |object: &Value| tags.iter().filter(|tag| equals(&object["tags"], tag)).count();
        match key {
            "tags" => objects.retain(|object| tags_held(object) == tags.len()),
            "tags-any" => objects.retain(|object| tags_held(object) > 0),
            "not-tags" => objects.retain(|object| tags_held(object) < tags.len()),
            "not-tags-any" => objects.retain(|object| tags_held(object) == 0),
            _ if CONTROLS.contains(&key) || !is_filter(key) => {}
            _ => objects.retain(|object| wanted.iter().any(|wanted| equals(&object[key], wanted))),
        }
    }
}

/// Orders by `sort=key:dir,…`, or by `sort_key` and `sort_dir`.
fn sort(request: &Request, objects: &mut [Object], default_direction: &str) {
    let joined = request.params("sort").flat_map(|list| list.split(','));
    let mut order: Vec<_> =
        joined.map(|key| key.split_once(':').unwrap_or((key, default_direction))).collect();
    let directions = request.params("sort_dir").chain(std::iter::repeat(default_direction));
    order.extend(request.params("sort_key").zip(directions));
    for (key, direction) in order.into_iter().rev() {
        let rank = |object: &Object| (object[key].as_i64(), python_str(&object[key]));
        objects
            .sort_by(|a, b| if direction == "desc" { rank(b).cmp(&rank(a)) } else { rank(a).cmp(&rank(b)) });
    }
}

/// How a service pages its lists.
pub struct Paging {
    pub default_limit: usize,
    pub default_direction: &'static str,
    /// The status for a marker that names no object.
    pub bad_marker_status: u16,
    /// Which of the request's parameters the link to the next page repeats.
    pub link_keeps: fn(&str) -> bool,
}

pub struct Page {
    pub objects: Vec<Object>,
    /// The path and query of the next page. As in the services, any full page has one.
    pub next: Option<String>,
}

impl Paging {
    pub const ASCENDING: Self = Self {
        default_limit: usize::MAX,
        default_direction: "asc",
        bad_marker_status: 400,
        link_keeps: |_| true,
    };
    pub const DESCENDING: Self = Self { default_direction: "desc", ..Self::ASCENDING };

    pub fn page(&self, cloud: &Cloud, request: &Request, mut objects: Vec<Object>) -> Result<Page> {
        sort(request, &mut objects, self.default_direction);
        let limit = match request.param("limit").map(|text| (text, text.parse::<usize>())) {
            None | Some((_, Ok(0))) => self.default_limit,
            Some((_, Ok(limit))) => limit,
            Some((text, Err(_))) => refuse!(400, "Limit must be an integer 0 or greater and not '{text}'"),
        };
        let limit = limit.min(cloud.options.page_size.max(1));
        if let Some(marker) = request.param("marker") {
            let Some(position) = objects.iter().position(|object| object.id() == marker) else {
                return Err(ApiError::new(self.bad_marker_status, format!("marker [{marker}] not found")));
            };
            objects.drain(..=position);
        }
        objects.truncate(limit);
        let next = objects.last().filter(|_| objects.len() == limit).map(|last| {
            let mut query = Serializer::new(String::new());
            query.extend_pairs(
                request.query.iter().filter(|(key, _)| key != "marker" && (self.link_keeps)(key)),
            );
            format!("{}?{}", request.path, query.append_pair("marker", last.id()).finish())
        });
        Ok(Page { objects, next })
    }
}

impl Page {
    pub fn views(&self, view: impl Fn(&Value) -> Value) -> Value {
        self.objects.iter().map(|object| view(object)).collect()
    }

    /// `{"<plural>": […], "<plural>_links": […]}`
    pub fn linked(&self, request: &Request, plural: &str, view: impl Fn(&Value) -> Value) -> Reply {
        let mut body = json!({plural: self.views(view)});
        if let Some(next) = &self.next {
            let link = json!({"rel": "next", "href": format!("{}{next}", request.root)});
            body.set(&format!("{plural}_links"), vec![link]);
        }
        Reply::ok(body)
    }
}

/// Keeps only what `fields=` asks for.
pub fn trim(request: &Request, view: Value) -> Value {
    let wanted: Vec<_> = request.params("fields").filter(|name| !name.is_empty()).collect();
    if wanted.is_empty() { view } else { view.pick(&wanted) }
}
