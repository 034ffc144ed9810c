//! As much of Swift and S3 as state needs, in memory, with their faults on request.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, TimeDelta, Utc};
use tokio::runtime::{Builder, Runtime};

use crate::support::json;

/// The bucket, and the container.
pub const BUCKET: &str = "state";
pub const SWIFT_ACCOUNT: &str = "/v1/AUTH_test";
const PAGE: usize = 50;

#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<String, (String, DateTime<Utc>)>,
    has_container: bool,
    /// Those that were not reads.
    pub writes: usize,
    pub read_only: bool,
    pub ignores_conditions: bool,
    /// Lists are empty, as Swift's are when they lag.
    pub hides_lists: bool,
    /// Every third write takes effect and is answered with 500.
    pub loses_replies: bool,
    /// So many requests for each URL get the 404 of a proxy that has lost its route.
    pub misroutes: usize,
    misrouted: HashMap<Uri, usize>,
    /// Between the test of a Swift upload's condition and its effect, at most.
    pub upload_time: Duration,
    pub clock_error: TimeDelta,
    /// Its request ids are Ceph's, and it does not order overlapping uploads by their starts.
    pub is_ceph: bool,
    /// The next write whose name and content pass this test is held back.
    pub delays: Option<fn(&str, &str) -> bool>,
    /// Such a write is waiting. It arrives once this is cleared.
    pub is_delaying: bool,
}

type Shared = Arc<Mutex<Contents>>;

pub struct ObjectServer {
    pub url: String,
    contents: Shared,
    _runtime: Runtime,
}

impl ObjectServer {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, contents) = (format!("http://{}", listener.local_addr().unwrap()), Shared::default());
        let router = Router::new().fallback(serve).with_state(contents.clone());
        runtime.spawn(async move { axum::serve(listener, router).await });
        Self { url, contents, _runtime: runtime }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }
}

async fn serve(
    State(shared): State<Shared>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let (is_delayed, is_ceph) = {
        let mut contents = shared.lock().unwrap();
        if contents.misrouted.get(&uri).unwrap_or(&0) < &contents.misroutes {
            *contents.misrouted.entry(uri).or_default() += 1;
            return (StatusCode::NOT_FOUND, "<html><h1>404</h1></html>").into_response();
        }
        let is_delayed =
            contents.delays.take_if(|picks| method == Method::PUT && picks(uri.path(), &body)).is_some();
        contents.is_delaying |= is_delayed;
        (is_delayed, contents.is_ceph)
    };
    while is_delayed && shared.lock().unwrap().is_delaying {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let id = if is_ceph {
        "tx00000a1b2c3d4e5f60718-006b36bd2c-1023-default"
    } else {
        "tx5d1c7a1b2c3d4e5f60718-006b36bd2c"
    };
    (
        [("x-openstack-request-id", id), ("x-amz-request-id", id)],
        answer(shared, query, method, uri, headers, body).await,
    )
        .into_response()
}

async fn answer(
    shared: Shared,
    query: HashMap<String, String>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let is_swift = uri.path().starts_with(SWIFT_ACCOUNT);
    let path = uri.path().trim_start_matches(SWIFT_ACCOUNT).trim_start_matches('/');
    let (bucket, name) = path.split_once('/').unwrap_or((path, ""));
    let (began, delay) = {
        let mut contents = shared.lock().unwrap();
        contents.writes += usize::from(method != Method::GET);
        let is_known = headers.contains_key(if is_swift { "x-auth-token" } else { "authorization" });
        if !is_known || (contents.read_only && method != Method::GET) {
            return (StatusCode::FORBIDDEN, "<Error><Code>AccessDenied</Code></Error>").into_response();
        }
        if is_swift && bucket.is_empty() {
            return "[]".into_response();
        }
        contents.has_container |= method == Method::PUT && name.is_empty();
        if bucket != BUCKET || (is_swift && !contents.has_container) {
            return (StatusCode::NOT_FOUND, "<Error><Code>NoSuchBucket</Code></Error>").into_response();
        }
        let is_taken = headers.contains_key("if-none-match") && contents.objects.contains_key(name);
        match method {
            Method::GET if name.is_empty() => return list(&contents, &query, is_swift).into_response(),
            Method::GET => return get(&contents, name),
            Method::DELETE => {
                contents.objects.remove(name);
                return StatusCode::NO_CONTENT.into_response();
            }
            _ if name.is_empty() => return StatusCode::CREATED.into_response(),
            _ if is_taken && !contents.ignores_conditions => {
                return StatusCode::PRECONDITION_FAILED.into_response();
            }
            _ => {}
        }
        let began = Utc::now() + contents.clock_error;
        if !is_swift || contents.upload_time.is_zero() {
            return put(&mut contents, name, body, began);
        }
        (began, contents.upload_time.mul_f64(rand::random()))
    };
    tokio::time::sleep(delay).await;
    put(&mut shared.lock().unwrap(), name, body, began)
}

fn put(contents: &mut Contents, name: &str, body: String, began: DateTime<Utc>) -> Response {
    if contents.is_ceph || contents.objects.get(name).is_none_or(|(_, other)| *other <= began) {
        contents.objects.insert(name.to_owned(), (body, began));
    }
    if contents.loses_replies && contents.writes.is_multiple_of(3) {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    (StatusCode::CREATED, [("etag", "\"0\"")]).into_response()
}

fn get(contents: &Contents, name: &str) -> Response {
    let Some((text, time)) = contents.objects.get(name) else { return StatusCode::NOT_FOUND.into_response() };
    let time = time.format("%a, %d %b %Y %H:%M:%S GMT").to_string();
    ([("etag", "\"0\""), ("last-modified", time.as_str())], text.clone()).into_response()
}

fn list(contents: &Contents, query: &HashMap<String, String>, is_swift: bool) -> String {
    let after = query.get("marker").or(query.get("continuation-token")).cloned().unwrap_or_default();
    let shown = |name: &String| !contents.hides_lists && name.starts_with(&query["prefix"]) && *name > after;
    let page: Vec<_> = contents.objects.iter().filter(|(name, _)| shown(name)).take(PAGE).collect();
    if is_swift {
        let entries = page.iter().map(|(name, (_, time))| {
            json!({"name": name, "last_modified": time.format("%Y-%m-%dT%H:%M:%S%.6f").to_string()})
        });
        return json!(entries.collect::<Vec<_>>()).to_string();
    }
    let entries = page.iter().map(|(name, (text, time))| {
        let (size, time) = (text.len(), time.to_rfc3339());
        format!(
            "<Contents><Key>{name}</Key><Size>{size}</Size><LastModified>{time}</LastModified></Contents>"
        )
    });
    let next =
        page.get(PAGE - 1).map(|(name, _)| format!("<NextContinuationToken>{name}</NextContinuationToken>"));
    format!("<ListBucketResult>{}</ListBucketResult>", entries.chain(next).collect::<String>())
}
