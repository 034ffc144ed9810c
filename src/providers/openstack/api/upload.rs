//! A request whose body is streamed.

use std::io;

use bytes::Bytes;
use futures::Stream;
use reqwest::{Body, redirect};

use super::{Cloud, Service, Session, errors, transport};
use crate::providers::Result;

impl Cloud {
    /// Sends one PUT, for as long as it takes. An error from `content` cuts the request short.
    pub async fn upload(
        &self,
        service: Service,
        path: &str,
        content: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<()> {
        let url = format!("{}/{path}", self.session().endpoint(service)?);
        let token = self.session().token().await?;
        // The content cannot be sent twice, so no redirect can be followed.
        let Session { credentials, variables, .. } = self.session();
        let client = transport::client(credentials, variables, redirect::Policy::none())?;
        let request = client
            .put(&url)
            .header(transport::TOKEN, token)
            .header("accept", "application/json")
            .header("content-type", "application/octet-stream")
            .body(Body::wrap_stream(content));
        let unanswered = |error: reqwest::Error| errors::unanswered(service, &url, &error);
        let response = request.send().await.map_err(unanswered)?;
        let status = response.status();
        tracing::debug!("PUT {url} {}", status.as_str());
        if status.is_success() {
            return Ok(());
        }
        let answer = transport::whole(response).await.map_err(unanswered)?;
        let hint =
            "An upload follows no redirect. Give the final address as the service's endpoint override.";
        Err(errors::from_response(service, &answer).hint(status.is_redirection().then_some(hint)))
    }
}
