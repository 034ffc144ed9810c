//! A bucket of any server that speaks S3.

use std::collections::BTreeMap;
use std::path::Path as FilePath;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use reqwest::Certificate;

use super::{Bucket, CephSign, Fetched, check_endpoint, check_name, wait};
use crate::net::{self, ErrorKind, Policy, Retry};
use crate::state::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// Sends the library's requests under kplan's retry policy, in place of the library's own. All of them
/// may be repeated: see [`Bucket::create`].
#[derive(Clone, Debug)]
struct Transport {
    client: reqwest::Client,
    ceph: Arc<CephSign>,
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut retry = Retry::new(Policy::DEFAULT);
        loop {
            // The body is read here, so that one which is cut short is retried too.
            let attempt = async {
                let (head, body) = self.client.call(request.clone()).await?.into_parts();
                self.ceph.note(head.headers.get("x-amz-request-id").and_then(|id| id.to_str().ok()));
                Ok(http::Response::from_parts(head, body.bytes().await?))
            };
            let result: Result<_, HttpError> = attempt.await;
            let pause = match &result {
                Ok(answer) if answer.status().is_success() => None,
                Ok(answer) if is_misrouted(answer) => {
                    let cause = || std::io::Error::other("the answer is a 404 that is not the store's own");
                    let pause = retry.after(ErrorKind::Misrouted, None);
                    Some(pause.ok_or_else(|| HttpError::new(HttpErrorKind::Unknown, cause()))?)
                }
                Ok(answer) => retry.after(
                    ErrorKind::of_status(answer.status().as_u16()),
                    net::retry_after(answer.headers()),
                ),
                Err(error) => retry.after(ErrorKind::of_transport(error), None),
            };
            let Some(pause) = pause else { return result.map(|answer| answer.map(Into::into)) };
            tokio::time::sleep(pause.length).await;
        }
    }
}

/// To believe the 404 of a proxy that has lost its route would be to miss the end of the state's log.
fn is_misrouted(answer: &http::Response<Bytes>) -> bool {
    answer.status() == 404
        && !answer.headers().contains_key("x-amz-request-id")
        && !String::from_utf8_lossy(answer.body()).contains("<Code>")
}

pub struct S3 {
    store: Box<dyn ObjectStore>,
    bucket: String,
    ceph: Arc<CephSign>,
}

impl S3 {
    pub fn connect(
        bucket: &str,
        region: Option<&str>,
        endpoint: Option<&str>,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let refuse = |cause: &str, hint: &str| {
            Error::with_hint(format!("cannot use the bucket `{bucket}`: {cause}"), hint)
        };
        // These may come from kplan.lock, which nothing has checked.
        let names = region.into_iter().chain([bucket]).try_for_each(check_name);
        names
            .and(endpoint.map_or(Ok(()), check_endpoint))
            .map_err(|why| refuse("a setting is not valid", why))?;
        let variable =
            |name: &str| environment.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let token = variable("AWS_SESSION_TOKEN");
        // Left without a key, the client would ask the instance metadata address for one.
        let (Some(id), Some(secret)) = (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"))
        else {
            let hint = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
            return Err(refuse("there are no credentials", hint));
        };
        if !token.into_iter().chain([id]).flat_map(str::chars).all(|c| c.is_ascii_graphic()) {
            let hint = "Check AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN.";
            return Err(refuse("the credentials have a stray character", hint));
        }
        let is_plain_http = endpoint.is_some_and(|url| url.starts_with("http:"));
        let http = net::builder(environment).map_err(|cause| refuse(&cause, "Correct it, or unset it."))?;
        let http =
            http.https_only(!is_plain_http).timeout(REQUEST_TIMEOUT).redirect(net::same_server_redirects());
        // The library relies on `Content-Length`, which decompression would remove.
        let http = http.http1_only().no_gzip().no_deflate();
        let mut authorities = Vec::new();
        if let Some(path) = variable("AWS_CA_BUNDLE") {
            let text = std::fs::read(path).map_err(Error::io("read", FilePath::new(path)))?;
            authorities = Certificate::from_pem_bundle(&text)
                .map_err(|cause| refuse(&cause.to_string(), "AWS_CA_BUNDLE must name a PEM file."))?;
        }
        let http =
            if is_plain_http { http.tls_certs_only(authorities) } else { http.tls_certs_merge(authorities) };
        let http = http.build().map_err(|cause| refuse(&cause.to_string(), "Check AWS_CA_BUNDLE."))?;
        let ceph = Arc::<CephSign>::default();
        let builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_access_key_id(id)
            .with_secret_access_key(secret)
            .with_allow_http(is_plain_http)
            .with_http_connector(Transport { client: http, ceph: ceph.clone() })
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let builder = token.into_iter().fold(builder, AmazonS3Builder::with_token);
        let builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
        let builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
        let store =
            builder.build().map_err(|cause| refuse(&cause.to_string(), "Check the `state` block."))?;
        Ok(Self { store: Box::new(store), bucket: bucket.to_owned(), ceph })
    }

    /// `action` completes "cannot … NAME".
    fn call<T: Send>(
        &self,
        action: &str,
        name: &str,
        request: impl AsyncFnOnce(Path) -> object_store::Result<T> + Send,
    ) -> Result<T> {
        let target = format!("s3://{}/{name}", self.bucket);
        tracing::debug!("{action} {target}");
        let path = Path::parse(name).map_err(|cause| Error::invalid(&target, cause))?;
        wait(async move || {
            request(path).await.map_err(|error| explain(&format!("{action} {target}"), &error))
        })
    }
}

/// Only the code and message of an answer: the rest may repeat the request, token included.
fn explain(attempt: &str, error: &object_store::Error) -> Error {
    let first: &dyn std::error::Error = error;
    let cause =
        std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first).to_string();
    let element = |name: &str| Some(cause.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let words = match element("Code") {
        Some(code) => format!("{code}: {}", element("Message").unwrap_or_default()),
        None => cause.split('<').next().unwrap_or_default().to_owned(),
    };
    let hint = match element("Code") {
        Some("NoSuchBucket") => "Create the bucket first.",
        Some("AccessDenied") => {
            "To read state, a key must get and list objects. To change it, also put and delete them."
        }
        Some(_) => "Check `region`, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        None => "Check `endpoint` and your network. AWS_CA_BUNDLE can name a certificate authority.",
    };
    Error::with_hint(format!("cannot {attempt}: {words:.500}"), hint)
}

impl Bucket for S3 {
    fn get(&self, name: &str) -> Result<Option<Fetched>> {
        self.call("read", name, async |path| match self.store.get(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => {
                let found = found?;
                // The client gives the epoch where the header is missing.
                let modified =
                    Some(found.meta.last_modified.into()).filter(|time| *time != SystemTime::UNIX_EPOCH);
                Ok(Some(Fetched { bytes: found.bytes().await?.into(), modified }))
            }
        })
    }

    fn get_range(&self, name: &str, range: std::ops::Range<u64>) -> Result<Vec<u8>> {
        self.call("read", name, async |path| Ok(self.store.get_range(&path, range).await?.into()))
    }

    fn create(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.call("write", name, async |path| {
            match self.store.put_opts(&path, bytes.to_vec().into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true),
            }
        })
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.call("write", name, async |path| self.store.put(&path, bytes.to_vec().into()).await.map(drop))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.call("delete", name, async |path| match self.store.delete(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            result => result,
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, Option<SystemTime>)>> {
        let found: Vec<_> =
            self.call("list", folder, async |path| self.store.list(Some(&path)).try_collect().await)?;
        let describe = |object: object_store::ObjectMeta| {
            let name = object.location.as_ref().strip_prefix(folder)?;
            Some((name.to_owned(), Some(object.last_modified.into())))
        };
        Ok(found.into_iter().filter_map(describe).collect())
    }

    fn is_ceph(&self) -> bool {
        self.ceph.is_seen()
    }
}
