//! A request whose body is streamed.

use std::io;

use bytes::Bytes;
use futures::Stream;
use reqwest::{Body, redirect};

use super::{Cloud, Failure, Service, transport};

impl Cloud {
    /// Sends one PUT, for as long as it takes. An error from `content` cuts the request short.
    pub async fn upload(
        &self,
        service: Service,
        path: &str,
        content: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<(), Failure> {
        let url = format!("{}/{path}", self.session().endpoint(service)?);
        let token = self.session().token().await?;
        // The content cannot be sent twice, so no redirect can be followed.
        let request = (transport::client(&self.session().credentials, redirect::Policy::none())?.put(&url))
            .header(transport::TOKEN, token)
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
        let answer = transport::whole(response).await.map_err(unanswered)?;
        let hint =
            "An upload follows no redirect. Give the final address as the service's endpoint override.";
        let mut failure = Failure::from_response(service, &answer);
        failure.hint = status.is_redirection().then(|| hint.to_owned());
        Err(failure)
    }
}
