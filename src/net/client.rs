//! The one constructor of HTTP clients.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::{ClientBuilder, NoProxy, Proxy, redirect};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Shorter than the load balancers in front of an API keep an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// A client that uses the proxies in `variables`. It follows no redirect, since reqwest would take a
/// token in a custom header along to any other server.
pub fn builder(variables: &Variables) -> Result<ClientBuilder, String> {
    let variable = |name: &str| {
        let value = |name: String| Some((variables.get(&name).filter(|value| !value.is_empty())?, name));
        value(name.into()).or_else(|| value(name.to_uppercase()))
    };
    let mut builder = ClientBuilder::new()
        .user_agent(concat!("kplan/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .redirect(redirect::Policy::none())
        .no_proxy();
    for name in ["https_proxy", "http_proxy", "all_proxy"] {
        let Some((address, spelling)) = variable(name) else { continue };
        let proxy = match name {
            "https_proxy" => Proxy::https(address),
            "http_proxy" => Proxy::http(address),
            _ => Proxy::all(address),
        };
        let proxy = proxy.map_err(|_| format!("{spelling} is not the URL of a proxy"))?;
        builder = builder
            .proxy(proxy.no_proxy(variable("no_proxy").and_then(|(list, _)| NoProxy::from_string(list))));
    }
    Ok(builder)
}

/// Follows a redirect to the same server, or to its TLS port. Any other is returned as the answer.
pub fn same_server_redirects() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let earlier = attempt.previous();
        let stays = earlier.last().is_some_and(|from| is_same_server(from, attempt.url()));
        if stays && earlier.len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    })
}

fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.host() == to.host() && from.port() == to.port();
    from.origin() == to.origin() || is_upgrade
}

/// The error is a sentence that does not repeat the URL.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|cause| format!("It is not a valid URL: {cause}."))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("It must start with `https://` or `http://`.".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("A login in the URL would reach the lock file. Put it in `request_headers`.".into());
    }
    Ok(url)
}

/// The innermost error. Those around it repeat the URL, which may hold a token.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
