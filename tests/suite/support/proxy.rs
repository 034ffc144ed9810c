//! An HTTP proxy that makes a cloud misbehave. It forwards only to the sandbox and the lab.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderMap, Method, Request, Response};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::{Json, Run, TestEnv, eventually, json};

const LAB_ADDRESS: &str = "198.18.0.2";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// This status, and no effect.
    Refuse(u16),
    /// 429, with this many seconds in `Retry-After`.
    Throttle(u64),
    /// The 409 of two writers that meet.
    Conflict,
    /// The 404 of a proxy that has lost its route.
    Misroute,
    /// The connection is closed, with no effect.
    Reset,
    /// The connection is closed after the effect.
    LoseReply,
    /// This status after the effect.
    FailAfter(u16),
    /// The connection is closed half-way through the body.
    Truncate,
    /// Half of the body, framed as if it were whole.
    Halve,
    Delay(Duration),
    /// The request's token is refused from now on.
    ExpireToken,
    Reorder,
    /// Pages of one object.
    ShrinkPage,
    /// A later page has this many objects from the top of the list, as when their order has changed.
    Rewind(usize),
    IgnoreFilters,
    EmptyList,
    /// kplan is killed before the request has any effect, which it has only at [`Proxy::deliver_late`].
    KillBefore,
    KillAfter,
}

pub struct Asked {
    pub method: Method,
    pub url: Url,
}

impl Asked {
    pub fn is_login(&self) -> bool {
        self.url.path().ends_with("/auth/tokens")
    }

    pub fn is_write(&self) -> bool {
        ![Method::GET, Method::HEAD].contains(&self.method) && !self.is_login()
    }

    pub fn is(&self, method: &str, end: &str) -> bool {
        self.method == method && self.url.path().ends_with(end)
    }
}

type Rule = Box<dyn FnMut(&Asked) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    /// Each request, and what was done to it.
    log: Vec<String>,
    in_flight: usize,
    /// The request that kplan is to be killed at has been met, so no later one goes through.
    frozen: bool,
    kill_is_due: bool,
    held: Option<Outgoing>,
    uses: HashMap<String, usize>,
    expired: HashSet<String>,
}

struct Outgoing {
    asked: Asked,
    headers: HeaderMap,
    body: Bytes,
}

#[derive(Clone)]
struct Relay {
    state: Arc<Mutex<State>>,
    client: reqwest::Client,
}

pub struct Proxy {
    relay: Relay,
    runtime: Runtime,
}

impl Proxy {
    /// All later runs of `env` go through it.
    pub fn before(env: &TestEnv) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        env.set_env("http_proxy", &format!("http://{}", listener.local_addr().unwrap()));
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        let relay = Relay { state: Arc::default(), client: client.build().unwrap() };
        runtime.spawn(relay.clone().serve(listener));
        Self { relay, runtime }
    }

    pub fn set(&self, rule: impl FnMut(&Asked) -> Option<Fault> + Send + 'static) {
        self.relay.state().rule = Some(Box::new(rule));
    }

    /// Only for the first request that fits.
    pub fn once(&self, fault: Fault, fits: impl Fn(&Asked) -> bool + Send + 'static) {
        let mut fault = Some(fault);
        self.set(move |asked| fault.take_if(|_| fits(asked)));
    }

    pub fn behave(&self) {
        self.relay.state().rule = None;
    }

    /// Lines such as `POST /network/v2.0/ports LoseReply`, since the last call.
    pub fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.relay.state().log)
    }

    /// Runs kplan, with a real `kill -9` where the rule says. The status is `None` then. Afterwards the
    /// cloud has answered all that it was sent, and behaves.
    #[track_caller]
    pub fn run(&self, env: &TestEnv, arguments: &[&str]) -> Run {
        let mut running = env.spawn(arguments);
        let began = std::time::Instant::now();
        while !running.has_ended() && !self.relay.state().kill_is_due {
            assert!(began.elapsed() < Duration::from_secs(900), "it does not end\n{}", running.printed());
            std::thread::sleep(Duration::from_millis(10));
        }
        let run = running.kill();
        // Requests that it had sent may not have been read yet.
        std::thread::sleep(Duration::from_millis(if run.status.is_none() { 50 } else { 0 }));
        eventually("the cloud to answer", || self.relay.state().in_flight == 0);
        let mut state = self.relay.state();
        (state.rule, state.frozen, state.kill_is_due) = (None, false, false);
        run
    }

    /// Sends the request of the last [`Fault::KillBefore`] just before the first one that fits.
    pub fn deliver_late(&self, fits: impl Fn(&Asked) -> bool + Send + 'static) {
        let (mut held, client) = (self.relay.state().held.take(), self.relay.client.clone());
        let handle = self.runtime.handle().clone();
        self.set(move |asked| {
            if let Some(late) = held.take_if(|_| fits(asked)) {
                let answer = tokio::task::block_in_place(|| handle.block_on(forward(&client, &late)));
                assert!(answer.unwrap().status().is_success());
            }
            None
        });
    }
}

impl Relay {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn serve(self, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let relay = self.clone();
            let answer = move |request: Request<hyper::body::Incoming>| {
                // A task of its own, since a cloud goes on with a request whose sender has died.
                let task = tokio::spawn(relay.clone().answer(request.map(Body::new)));
                async { task.await? }
            };
            tokio::spawn(
                http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)),
            );
        }
    }

    /// An error closes the connection.
    async fn answer(self, request: Request<Body>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(io::Error::other)?;
        let asked =
            Asked { method: head.method, url: head.uri.to_string().parse().map_err(io::Error::other)? };
        assert!(matches!(asked.url.host_str(), Some("127.0.0.1" | LAB_ADDRESS)), "{}", asked.url);
        let outgoing = Outgoing { asked, headers: head.headers, body };
        let fault = self.decide(&outgoing);
        let answer = self.carry_out(outgoing, fault).await;
        let mut state = self.state();
        state.in_flight -= 1;
        state.kill_is_due |= matches!(fault, Some(Fault::KillBefore | Fault::KillAfter));
        answer
    }

    fn decide(&self, Outgoing { asked, headers, .. }: &Outgoing) -> Option<Fault> {
        let mut state = self.state();
        state.in_flight += 1;
        if state.frozen {
            return Some(Fault::Reset);
        }
        let token = headers.get("x-auth-token").map_or("", |token| token.to_str().unwrap()).to_owned();
        let mut fault = state.rule.as_mut().and_then(|rule| rule(asked));
        if fault == Some(Fault::ExpireToken) {
            // No token is born expired.
            if !token.is_empty() && state.uses.get(&token).is_some_and(|&uses| uses > 3) {
                state.expired.insert(token.clone());
            }
            fault = None;
        }
        state.frozen = matches!(fault, Some(Fault::KillBefore | Fault::KillAfter));
        if state.expired.contains(&token) && !state.frozen {
            fault = Some(Fault::ExpireToken);
        }
        *state.uses.entry(token).or_default() += 1;
        let done = fault.map(|fault| format!(" {fault:?}")).unwrap_or_default();
        state.log.push(format!("{} {}{done}", asked.method, &asked.url[url::Position::BeforePath..]));
        fault
    }

    async fn carry_out(&self, mut outgoing: Outgoing, fault: Option<Fault>) -> io::Result<Response<Body>> {
        let closed = || Err(io::Error::other("closed on purpose"));
        let is_read = outgoing.asked.method == Method::GET;
        let url = &mut outgoing.asked.url;
        match fault {
            Some(Fault::Refuse(status)) => return Ok(page(status)),
            Some(Fault::Misroute) => return Ok(page(404)),
            Some(Fault::ExpireToken) => {
                return Ok(refusal(401, "The request you have made requires authentication."));
            }
            Some(Fault::Conflict) => return Ok(refusal(409, "A concurrent update was detected.")),
            Some(Fault::Throttle(seconds)) => {
                let mut answer = page(429);
                answer.headers_mut().insert("retry-after", seconds.into());
                return Ok(answer);
            }
            Some(Fault::Reset) => return closed(),
            Some(Fault::KillBefore) => {
                self.state().held = Some(outgoing);
                return Ok(never());
            }
            Some(Fault::Delay(time)) => tokio::time::sleep(time).await,
            Some(Fault::ShrinkPage) if is_read && is_paged(url) => {
                keep_parameters(url, |key| key != "limit");
                url.query_pairs_mut().append_pair("limit", "1");
            }
            Some(Fault::Rewind(size)) => {
                keep_parameters(url, |key| !["limit", "marker"].contains(&key));
                url.query_pairs_mut().append_pair("limit", &size.to_string());
            }
            Some(Fault::IgnoreFilters) if is_read && url.path().contains("/v2.0/") => {
                keep_parameters(url, |key| ["limit", "marker"].contains(&key))
            }
            _ => {}
        }
        let (head, body) = forward(&self.client, &outgoing).await.map_err(io::Error::other)?.into_parts();
        let half = body.slice(..body.len() / 2);
        let body = match fault {
            Some(Fault::LoseReply) => return closed(),
            Some(Fault::KillAfter) => return Ok(never()),
            Some(Fault::FailAfter(status)) => return Ok(page(status)),
            Some(Fault::Truncate) => {
                let cut = futures::stream::once(tokio::time::sleep(Duration::from_millis(2)));
                Body::from_stream(
                    futures::stream::iter([Ok(half)]).chain(cut.map(|()| Err(io::Error::other("cut")))),
                )
            }
            Some(Fault::Halve) if head.status.is_success() => half.into(),
            Some(Fault::Reorder) if is_read => with_lists(body, |list| list.reverse()),
            Some(Fault::EmptyList) if is_read => with_lists(body, Vec::clear),
            _ => body.into(),
        };
        Ok(Response::from_parts(head, body))
    }
}

async fn forward(client: &reqwest::Client, outgoing: &Outgoing) -> reqwest::Result<Response<Bytes>> {
    let unframed = |headers: &HeaderMap| {
        let mut headers = headers.clone();
        for name in ["content-length", "transfer-encoding", "connection", "accept-encoding"] {
            headers.remove(name);
        }
        headers
    };
    let request = client.request(outgoing.asked.method.clone(), outgoing.asked.url.clone());
    let answer = request.headers(unframed(&outgoing.headers)).body(outgoing.body.clone()).send().await?;
    let mut whole = Response::new(Bytes::new());
    (*whole.status_mut(), *whole.headers_mut()) = (answer.status(), unframed(answer.headers()));
    *whole.body_mut() = answer.bytes().await?;
    Ok(whole)
}

/// As a proxy in front of a cloud words it.
fn page(status: u16) -> Response<Body> {
    Response::builder().status(status).body(format!("<html><h1>{status}</h1></html>").into()).unwrap()
}

fn refusal(status: u16, message: &str) -> Response<Body> {
    let body = json!({"error": {"code": status, "title": "Refused", "message": message}});
    let answer = Response::builder().status(status).header("x-openstack-request-id", "req-proxy");
    answer.header("content-type", "application/json").body(body.to_string().into()).unwrap()
}

fn never() -> Response<Body> {
    Response::new(Body::from_stream(futures::stream::pending::<io::Result<Bytes>>()))
}

/// The lists that link to their next page.
fn is_paged(url: &Url) -> bool {
    let ends = [
        "networks",
        "subnets",
        "ports",
        "routers",
        "floatingips",
        "security-groups",
        "detail",
        "images",
        "loadbalancers",
        "listeners",
        "pools",
        "members",
        "zones",
        "recordsets",
        "secrets",
    ];
    url.path().rsplit('/').next().is_some_and(|end| ends.contains(&end))
}

fn keep_parameters(url: &mut Url, keeps: impl Fn(&str) -> bool) {
    let kept: Vec<_> = url.query_pairs().into_owned().filter(|(key, _)| keeps(key)).collect();
    url.query_pairs_mut().clear().extend_pairs(kept);
}

/// Edits the lists of documents at the top of an answer.
fn with_lists(body: Bytes, edit: impl Fn(&mut Vec<Json>)) -> Body {
    let Ok(Json::Object(mut answer)) = serde_json::from_slice(&body) else { return body.into() };
    let lists = answer.iter_mut().filter(|(key, _)| !key.ends_with("links"));
    lists
        .filter_map(|(_, list)| list.as_array_mut())
        .filter(|list| list.iter().all(Json::is_object))
        .for_each(edit);
    Json::Object(answer).to_string().into()
}
