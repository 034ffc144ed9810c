//! A request whose body is streamed.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use reqwest::{Body, Certificate, Client, redirect};
use secrecy::ExposeSecret;

use super::{Cloud, Failure, Service};
use crate::providers::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

impl Cloud {
    /// Sends one PUT, for as long as it takes. An error from `content` cuts the request short.
    pub async fn upload(
        &self,
        service: Service,
        path: &str,
        content: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<()> {
        let url = format!("{}/{path}", self.session().endpoint(service)?);
        let token = self.session().sdk().await.get_auth_token();
        let token = token.ok_or_else(|| Error::new("the login has no token"))?;
        let request = (self.upload_client()?.put(&url))
            .header("x-auth-token", token.expose_secret())
            .header("accept", "application/json")
            .header("content-type", "application/octet-stream")
            .body(Body::wrap_stream(content));
        let unanswered = |error: reqwest::Error| Failure::unanswered(service, &url, &error);
        let response = request.send().await.map_err(unanswered)?;
        let status = response.status();
        tracing::debug!("PUT {url} {}", status.as_str());
        if status.is_success() {
            return Ok(());
        }
        let mut answer = http::Response::new(Bytes::new());
        (*answer.status_mut(), *answer.headers_mut()) = (status, response.headers().clone());
        *answer.body_mut() = response.bytes().await.unwrap_or_default();
        let hint =
            "An upload follows no redirect. Give the final address as the service's endpoint override.";
        let error = Error::from(Failure::from_response(service, &answer));
        Err(error.hint(status.is_redirection().then(|| hint.to_owned())))
    }

    /// The SDK's client would take the token along on a redirect.
    fn upload_client(&self) -> Result<Client> {
        let credentials = &self.session().credentials;
        let failed = |cause: &dyn std::error::Error| Error::new(format!("cannot set up TLS: {cause}"));
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tls_danger_accept_invalid_certs(!credentials.verifies()?);
        if let Some(path) = credentials.get("cacert") {
            let bundle = std::fs::read(path).map_err(|cause| failed(&cause))?;
            builder = builder
                .tls_certs_merge(Certificate::from_pem_bundle(&bundle).map_err(|cause| failed(&cause))?);
        }
        builder.build().map_err(|cause| failed(&cause))
    }
}
