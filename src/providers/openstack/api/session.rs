//! Logging in, which is the SDK's part, staying logged in, and what the token tells.

use std::collections::BTreeSet;
use std::error::Error as _;
use std::time::{Duration, Instant};

use http::HeaderValue;
use openstack_sdk::config::CloudConfig;
use openstack_sdk::{AsyncOpenStack, AuthError, OpenStackError};
// A login method is found at run time, and only if its crate is linked.
use futures::future::BoxFuture;
use openstack_sdk_auth_applicationcredential as _;
use openstack_sdk_auth_oidcaccesstoken as _;
use openstack_sdk_auth_oidcclientcredentials as _;
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::failure::Failure;
use super::request::PATIENCE;
use super::{Backoff, Lookup, Service, transport};
use crate::lang::did_you_mean;
use crate::providers::openstack::credentials::Credentials;
use crate::providers::{Error, Result};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// At the first login, an address at which nothing listens is more likely a mistake than an outage.
const LOGIN_PATIENCE: Duration = Duration::from_secs(4);

pub struct Session {
    pub(super) credentials: Credentials,
    pub(super) http: reqwest::Client,
    login: Mutex<Login>,
    pub scope: Scope,
}

struct Login {
    sdk: AsyncOpenStack,
    renew_at: Option<Instant>,
}

pub struct Scope {
    pub user_id: String,
    pub project_id: String,
    pub project_name: String,
    pub region: String,
    /// Keystone's address as the user gave it, ending in `/v3`.
    pub auth_url: String,
    /// The token's description: `user`, `project`, `roles`, `catalog`.
    pub token: Json,
}

impl Session {
    pub async fn open(credentials: Credentials) -> Result<Self> {
        let login = Login::new(&credentials, LOGIN_PATIENCE).await?;
        let token =
            serde_json::to_value(login.sdk.get_auth_info().map(|info| info.token)).unwrap_or_default();
        let Some(project_id) = token["project"].text("id") else {
            return Err(Error::new(format!("{} gave a login without a project", credentials.source))
                .hint("Set `project_name` or `project_id`.".to_owned()));
        };
        let scope = Scope {
            user_id: token["user"].id().to_owned(),
            project_id: project_id.to_owned(),
            project_name: token["project"].string("name").to_owned(),
            region: region(&credentials, &token)?,
            auth_url: credentials.identity_url()?.trim_end_matches('/').to_owned(),
            token,
        };
        let http = transport::client(&credentials, transport::within_server())?;
        Ok(Self { credentials, http, login: Mutex::new(login), scope })
    }

    /// A token that has time left: Nova goes on using it during a build.
    pub(super) async fn token(&self) -> Result<HeaderValue> {
        let mut login = self.login.lock().await;
        if login.renew_at.is_some_and(|time| time <= Instant::now()) {
            match Login::new(&self.credentials, LOGIN_PATIENCE).await {
                Ok(fresh) => *login = fresh,
                // The old token may well outlast Keystone's trouble.
                Err(_) => login.renew_at = Some(Instant::now() + LOGIN_TIMEOUT),
            }
        }
        login.token()
    }

    /// A token in the place of one that was refused. All who were refused share one login.
    pub(super) async fn token_after(&self, refused: &HeaderValue) -> Result<HeaderValue> {
        let mut login = self.login.lock().await;
        if login.token()? == *refused {
            *login = Login::new(&self.credentials, PATIENCE).await?;
        }
        login.token()
    }

    /// The root of a service's API, without a final slash.
    pub fn endpoint(&self, service: Service) -> Result<String> {
        let (region, interface) = (&self.scope.region, self.credentials.interface());
        let overridden = service.types().iter().find_map(|kind| self.credentials.endpoint_override(kind));
        let listed = || {
            let catalog = self.scope.token.items("catalog");
            let entries =
                service.types().iter().flat_map(|kind| catalog.iter().filter(|one| one["type"] == **kind));
            let here = |endpoint: &&Json| endpoint.text("region").is_none_or(|name| name == region);
            let mut endpoints = entries.flat_map(|entry| entry.items("endpoints")).filter(here);
            endpoints.find(|endpoint| endpoint["interface"] == interface)?.text("url")
        };
        let known = (service == Service::Identity).then_some(self.scope.auth_url.as_str());
        let Some(url) = overridden.or(known).or_else(listed) else {
            let kind = service.types().first().unwrap_or(&"");
            let error = Error::new(format!("this cloud has no {}", service.name())).hint(format!(
                "Its catalog lists no {interface} endpoint of type `{kind}` in the region `{region}`."
            ));
            return Err(Error { refused: true, ..error });
        };
        service
            .root(url)
            .ok_or_else(|| Error::new(format!("{}'s endpoint `{url}` is not a URL", service.name())))
    }
}

impl Login {
    fn token(&self) -> Result<HeaderValue> {
        transport::token_header(
            &self.sdk.get_auth_token().ok_or_else(|| Error::new("the login has no token"))?,
        )
    }

    fn new<'a>(credentials: &'a Credentials, if_unreachable: Duration) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let config: CloudConfig = serde_json::from_value(credentials.sdk_config()?)
                .map_err(|_| Error::new(format!("{} cannot be used to log in", credentials.source)))?;
            let url = format!("{}auth/tokens", credentials.identity_url()?);
            let [mut unreachable, mut troubled] = [if_unreachable, PATIENCE].map(Backoff::new);
            loop {
                let builder =
                    AsyncOpenStack::builder(&config).disable_auth_cache(true).http_timeout(2 * LOGIN_TIMEOUT);
                let failure = match tokio::time::timeout(LOGIN_TIMEOUT, builder.connect()).await {
                    Ok(Ok(sdk)) => {
                        tracing::debug!("POST {url} 201");
                        // A token cannot be traded for one that lasts longer.
                        let renew_at = renewal_time(&sdk).filter(|_| credentials.auth_type() != "v3token");
                        return Ok(Self { sdk, renew_at });
                    }
                    Ok(Err(error)) => login_failure(&error, &url, credentials)?,
                    Err(_) => Failure::timed_out(Service::Identity, &url, LOGIN_TIMEOUT),
                };
                tracing::debug!("POST {url} {}", failure.outcome());
                let backoff = if failure.was_sent() { &mut troubled } else { &mut unreachable };
                if !((failure.is_transient() || failure.is_busy()) && backoff.wait().await) {
                    return Err(explain(failure, credentials));
                }
            }
        })
    }
}

/// When four fifths of the token's life are over, by Keystone's clock, which may differ from ours.
fn renewal_time(sdk: &AsyncOpenStack) -> Option<Instant> {
    let token = sdk.get_auth_info()?.token;
    Instant::now().checked_add((token.expires_at - token.issued_at?).to_std().ok()? / 5 * 4)
}

/// The error is for a fault on our side, which no request was made for.
fn login_failure(error: &OpenStackError, url: &str, credentials: &Credentials) -> Result<Failure> {
    let answered =
        |status, words| Ok(Failure::answered(Service::Identity, status, credentials.redact(words)));
    let plain = |why: String| Error::new(format!("cannot log in with {}: {why}", credentials.source));
    match error {
        OpenStackError::AuthError { source: AuthError::Identity(refusal) } => {
            answered(u16::try_from(refusal.code).unwrap_or(400), &refusal.message)
        }
        OpenStackError::AuthError { source: AuthError::UnknownAuth { code, .. } } => answered(*code, ""),
        OpenStackError::AuthError { source: AuthError::Reqwest { source } } if !is_other_document(source) => {
            Ok(Failure::unanswered(Service::Identity, url, source))
        }
        OpenStackError::IOWithPath { source, path } => {
            Err(Error::new(format!("cannot read the certificate authorities in {path}: {source}")))
        }
        other => Err(plain(credentials.redact(&other.to_string()))
            .hint(format!("Check that {url} is Keystone's, and that any `cacert` is a PEM file."))),
    }
}

/// An answer that breaks off may be Keystone's all the same.
fn is_other_document(error: &reqwest::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.any(|cause| cause.downcast_ref::<serde_json::Error>().is_some_and(|json| !json.is_eof()))
}

fn explain(failure: Failure, credentials: &Credentials) -> Error {
    let hint = match (failure.status, credentials.auth_type()) {
        (Some(401 | 404), "v3applicationcredential") => {
            Some("Check the application credential's id and secret, and that it has not expired.")
        }
        (Some(401 | 404), "v3token") => Some("Check the project, and that the token has not expired."),
        (Some(401), _) => Some("Check the user name and password, the project, and the domain of each."),
        (Some(300..=499), _) => Some("Check that `auth_url` is Keystone's address."),
        _ => None,
    };
    let pasted = credentials.pasted_secret().filter(|_| failure.is(401));
    let pasted = pasted.map(|error| format!("kplan {}. {}", error.message, error.hint.unwrap_or_default()));
    let error = Error::from(failure);
    Error {
        message: format!("cannot log in with {}: {}", credentials.source, error.message),
        hint: pasted.or(hint.map(str::to_owned)).or(error.hint),
        ..error
    }
}

/// The stated region, or the only one. Guessing among several could build in the wrong place.
fn region(credentials: &Credentials, token: &Json) -> Result<String> {
    let services = token.items("catalog").iter().filter(|service| service["type"] != "identity");
    let endpoints = services.flat_map(|service| service.items("endpoints"));
    let regions: BTreeSet<&str> = endpoints.filter_map(|endpoint| endpoint.text("region")).collect();
    let known = format!("It has: {}.", Vec::from_iter(regions.iter().copied()).join(", "));
    match credentials.get("region_name") {
        Some(region) if regions.is_empty() || regions.contains(region) => Ok(region.to_owned()),
        Some(region) => Err(Error::new(format!("this cloud has no region `{region}`"))
            .hint(did_you_mean(region, &regions).unwrap_or(known))
            .at("region")),
        None if regions.len() > 1 => Err(Error::new("this cloud has several regions, and none is chosen")
            .hint(format!(
                "{known} Set `region_name` in clouds.yaml, OS_REGION_NAME, or the provider's `region`."
            ))),
        None => Ok(regions.first().copied().unwrap_or_default().to_owned()),
    }
}
