//! The HTTP clients that carry the password and the token. The SDK's would take them along on any redirect.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use reqwest::{Certificate, Client, Response, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::providers::openstack::credentials::Credentials;
use crate::providers::{Error, Result};

pub(super) const TOKEN: &str = "x-auth-token";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than balancers in front of a cloud keep an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 10;

pub(super) fn client(credentials: &Credentials, redirects: redirect::Policy) -> Result<Client> {
    let failed = |cause: &dyn std::error::Error| Error::new(format!("cannot set up TLS: {cause}"));
    let mut builder = Client::builder()
        .redirect(redirects)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_danger_accept_invalid_certs(!credentials.verifies()?);
    if let Some(path) = credentials.get("cacert") {
        let bundle = std::fs::read(path).map_err(|cause| {
            Error::new(format!("cannot read the certificate authorities in {path}: {cause}"))
        })?;
        builder =
            builder.tls_certs_merge(Certificate::from_pem_bundle(&bundle).map_err(|cause| failed(&cause))?);
    }
    builder.build().map_err(|cause| failed(&cause))
}

/// Follows a redirect to the same server, or to its TLS port. Any other is the answer.
pub(super) fn within_server() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let earlier = attempt.previous();
        let stays = earlier.last().is_some_and(|from| is_same_server(from, attempt.url()));
        if stays && earlier.len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
    })
}

fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.host() == to.host() && from.port() == to.port();
    from.origin() == to.origin() || is_upgrade
}

pub(super) fn token_header(token: &SecretString) -> Result<HeaderValue> {
    let header = HeaderValue::from_str(token.expose_secret());
    let mut header = header.map_err(|_| Error::new("the login's token is not fit for a header"))?;
    header.set_sensitive(true);
    Ok(header)
}

pub(super) async fn whole(response: Response) -> reqwest::Result<http::Response<Bytes>> {
    let mut answer = http::Response::new(Bytes::new());
    (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
    *answer.body_mut() = response.bytes().await?;
    Ok(answer)
}
