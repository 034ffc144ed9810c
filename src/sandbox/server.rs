//! HTTP: reads a request, runs it as one transaction, and writes the reply.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Datelike, TimeDelta, Utc};
use futures::StreamExt;
use http::{HeaderName, HeaderValue, StatusCode};
use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

use super::cluster::{Network, World};
use super::journal::Journal;
use super::prelude::*;
use super::request::Upload;
use super::service::SERVICES;
use super::{LoggedRequest, Options, Profile, barbican, events, keystone, octavia, seed, swift};

const LOG_LENGTH: usize = 100_000;
/// The services' default limit on a JSON body.
const BODY_LIMIT: usize = 114_688;
const OBJECT_LIMIT: usize = 32 << 20;

pub struct Server {
    address: SocketAddr,
    latency: Duration,
    /// What time it was at an instant of tokio's clock, which may be the virtual one.
    epoch: Mutex<(DateTime<Utc>, Instant)>,
    /// `None` once closed.
    data: Mutex<Option<Data>>,
    log: Mutex<VecDeque<LoggedRequest>>,
}

struct Data {
    cloud: Cloud,
    journal: Option<Journal>,
    world: World,
    /// The CPU time that the simulation has taken, which a benchmark of kplan leaves out.
    busy: Duration,
}

impl Server {
    pub async fn open(options: Options, address: SocketAddr) -> io::Result<Self> {
        let mut cloud = Cloud::new(options.clone());
        let journal = match &options.data_dir {
            Some(folder) => Some(Journal::open(folder, &mut cloud).await?),
            None => None,
        };
        if let Some(folder) = &options.data_dir {
            cloud.profile = Profile::settle(folder, options.profile, cloud.size() == 0)?;
        }
        let world = options.data_dir.as_deref().map(World::open).transpose()?.unwrap_or_default();
        let epoch =
            Mutex::new((Utc::now() + TimeDelta::try_seconds(world.lead).unwrap_or_default(), Instant::now()));
        let mut data = Data { cloud, journal, world, busy: Duration::ZERO };
        if data.cloud.size() == 0 {
            seed::populate(&mut data.cloud).map_err(|error| io::Error::other(error.message))?;
            data.save()?;
        }
        Ok(Self {
            address,
            epoch,
            latency: options.latency,
            data: Mutex::new(Some(data)),
            log: Mutex::default(),
        })
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<LoggedRequest> {
        locked(&self.log).iter().cloned().collect()
    }

    pub fn close(&self) {
        if let Some(mut data) = locked(&self.data).take() {
            // Every change is saved already. This keeps the clock from going back.
            let _ = data.save_world(u64::MAX);
            tracing::debug!("the simulation took {} ms of CPU", data.busy.as_millis());
        }
    }

    pub fn now(&self) -> DateTime<Utc> {
        let (time, instant) = *locked(&self.epoch);
        time + instant.elapsed()
    }

    pub fn skip(&self, time: Duration) -> io::Result<DateTime<Utc>> {
        let then = TimeDelta::from_std(time).ok().and_then(|time| self.now().checked_add_signed(time));
        let then = then.filter(|then| then.year() < 2200);
        *locked(&self.epoch) =
            (then.ok_or_else(|| io::Error::other("the sandbox's clock ends in 2200"))?, Instant::now());
        self.with_world(World::touch)?;
        self.save_world(u64::MAX).map(|()| self.now())
    }

    pub fn with_world<T>(&self, work: impl FnOnce(&mut World) -> T) -> io::Result<T> {
        self.with_data(|data| work(&mut data.world))
    }

    pub fn with_cloud<T>(&self, work: impl FnOnce(&mut Cloud) -> T) -> io::Result<T> {
        self.with_data(|data| {
            let result = work(&mut data.cloud);
            data.save().map(|()| result)
        })?
    }

    /// `None` once closed.
    fn simulate<T>(&self, work: impl FnOnce(&mut Data) -> T) -> Option<T> {
        let cpu = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        locked(&self.data).as_mut().map(|data| {
            let (began, result) = (cpu(), work(data));
            data.busy += cpu().saturating_sub(began);
            result
        })
    }

    fn with_data<T>(&self, work: impl FnOnce(&mut Data) -> T) -> io::Result<T> {
        let result = self.simulate(|data| {
            data.advance(self.now());
            data.follow_cloud();
            data.save().map(|()| work(data))
        });
        result.unwrap_or_else(|| Err(io::Error::other("the sandbox has stopped")))
    }

    pub fn save_world(&self, revision: u64) -> io::Result<()> {
        self.simulate(|data| data.save_world(revision)).unwrap_or(Ok(()))
    }

    async fn run(&self, service: &Service, request: axum::extract::Request) -> Result<Reply> {
        let request = self.read(service, request).await?;
        let answer = self.simulate(|data| self.serve(data, service, request));
        answer.unwrap_or_else(|| Err(ApiError::new(503, "The sandbox has stopped.")))
    }

    fn serve(&self, data: &mut Data, service: &Service, mut request: Request) -> Result<Reply> {
        let segments: Vec<_> = request.path.split('/').filter(|part| !part.is_empty()).map(decode).collect();
        let path: Vec<_> = segments.iter().map(String::as_str).collect();
        request.microversions = service.microversions.map(|versions| versions.of(data.cloud.profile));
        data.advance(self.now());
        // A cloud without hosts need not be read for their sake.
        let has_hosts = !data.world.machines.is_empty();
        if has_hosts {
            data.follow_cloud();
            octavia::check_members(&mut data.cloud, data.world.listeners());
        }
        let answer = data.cloud.attempt(|cloud| service.serve(cloud, &mut request, &path));
        if has_hosts {
            data.follow_cloud();
        }
        data.save().map_err(|error| ApiError::new(500, error.to_string()))?;
        answer
    }

    async fn read(&self, service: &Service, request: axum::extract::Request) -> Result<Request> {
        let (head, body) = request.into_parts();
        let host = head.headers.get("host").and_then(|host| host.to_str().ok());
        let origin = host.map_or_else(|| self.origin(), |host| format!("http://{host}"));
        let query = head.uri.query().unwrap_or_default();
        let mut request = Request {
            method: head.method.to_string(),
            root: format!("{origin}/{}", service.prefix),
            path: split_prefix(head.uri.path()).1.to_owned(),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers: head.headers,
            ..Request::default()
        };
        let is_json = request.header("content-type").is_some_and(|kind| kind.starts_with("application/json"));
        if service.prefix == swift::SERVICE.prefix || (service.prefix == barbican::SERVICE.prefix && !is_json)
        {
            let bytes = axum::body::to_bytes(body, OBJECT_LIMIT).await;
            request.bytes = bytes
                .map_err(|_| api_error!(413, "The sandbox keeps objects of up to {OBJECT_LIMIT} bytes."))?
                .into();
            return Ok(request);
        }
        if request.method == "PUT" && request.path.ends_with("/file") && service.prefix == "image" {
            request.upload = Some(hash_upload(body).await?);
            return Ok(request);
        }
        let bytes = axum::body::to_bytes(body, BODY_LIMIT).await;
        let bytes = bytes.map_err(|_| api_error!(413, "Request is too large. Larger than {BODY_LIMIT}."))?;
        if !bytes.is_empty() {
            let body = serde_json::from_slice(&bytes);
            request.body = body.map_err(|_| ApiError::new(400, "Malformed request body"))?;
        }
        Ok(request)
    }
}

impl Data {
    fn advance(&mut self, now: DateTime<Utc>) {
        if !self.world.machines.is_empty() {
            // What the cloud has under way is done within moments, and so before the rest of a long gap.
            let soon = self.cloud.after(self.cloud.options.build_time).min(now);
            events::advance(&mut self.cloud, soon);
            self.follow_cloud();
        }
        while let Some((time, machine)) = self.world.next_timer(now.timestamp()) {
            let then = DateTime::from_timestamp(time, 0).unwrap_or(now).max(self.cloud.now);
            events::advance(&mut self.cloud, then);
            self.world.advance(time);
            self.world.fire_timer(&machine, &mut self.cloud, now.timestamp());
        }
        events::advance(&mut self.cloud, now);
        self.world.advance(now.timestamp());
    }

    fn follow_cloud(&mut self) {
        if self.world.network.revision != Some(self.cloud.revision) {
            self.world.follow(Network::of(&self.cloud));
        }
    }

    fn save_world(&mut self, revision: u64) -> io::Result<()> {
        self.cloud.options.data_dir.as_deref().map_or(Ok(()), |folder| self.world.save(folder, revision))
    }

    fn save(&mut self) -> io::Result<()> {
        let written = self.journal.as_mut().map_or(Ok(()), |journal| journal.record(&self.cloud));
        match written {
            Ok(()) => self.cloud.commit(),
            Err(_) => self.cloud.roll_back(),
        }
        written
    }
}

pub async fn answer(State(server): State<Arc<Server>>, request: axum::extract::Request) -> Response {
    let (method, path) = (request.method().to_string(), request.uri().to_string());
    let prefix = split_prefix(request.uri().path()).0;
    let service = SERVICES.into_iter().find(|service| service.prefix == prefix);
    pause(server.latency / 2).await;
    let reply = match service {
        Some(service) => server.run(service, request).await.unwrap_or_else(|error| service.refusal(&error)),
        None => keystone::SERVICE.refusal(&ApiError::no_route()),
    };
    {
        let mut log = locked(&server.log);
        if log.len() == LOG_LENGTH {
            log.pop_front();
        }
        log.push_back(LoggedRequest { method, path, status: reply.status });
    }
    pause(server.latency / 2).await;
    respond(reply.header("x-openstack-request-id", format!("req-{}", new_id())))
}

/// Even a sleep of no length would wait for the timer's next tick.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

fn respond(reply: Reply) -> Response {
    let mut response = match reply.body {
        Some(body) => axum::Json(body).into_response(),
        None => Response::new(reply.bytes.into()),
    };
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    for (name, value) in reply.headers {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
        {
            response.headers_mut().insert(name, value);
        }
    }
    response
}

async fn hash_upload(body: Body) -> Result<Upload> {
    let mut upload = Upload::empty();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        upload.add(&chunk.map_err(|_| ApiError::new(400, "The upload was cut short."))?);
    }
    Ok(upload)
}

/// `/network/v2.0` gives `network` and `/v2.0`.
fn split_prefix(path: &str) -> (&str, &str) {
    let path = path.trim_start_matches('/');
    path.split_at(path.find('/').unwrap_or(path.len()))
}

/// Percent-decodes a path segment. Unlike in a query, `+`, `&` and `=` are literal.
fn decode(segment: &str) -> String {
    let escaped = segment.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
