//! Bootstrap tokens.

use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use rand::RngExt;
use serde_json::json;

use crate::providers::kubernetes::{Client, retry};
use crate::providers::{Operation, Result};

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";

/// `ID.SECRET`.
pub fn generate() -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let part = |length| {
        (0..length)
            .map(|_| char::from(ALPHABET[rand::rng().random_range(0..ALPHABET.len())]))
            .collect::<String>()
    };
    format!("{}.{}", part(6), part(16))
}

fn secret_name(token: &str) -> String {
    format!("bootstrap-token-{}", token.split('.').next().unwrap_or_default())
}

pub fn path(token: &str) -> String {
    format!("{SECRETS}/{}", crate::providers::kubernetes::segment(&secret_name(token)))
}

/// In RFC 3339.
pub fn expiry(ttl: Duration) -> String {
    (Utc::now() + ttl).to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub async fn register(client: &Client, token: &str, expiry: &str, operation: &Operation) -> Result<()> {
    let (id, secret) = token.split_once('.').unwrap_or_default();
    let body = json!({
        "metadata": {"name": secret_name(token)},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "description": "Made by kplan",
            "token-id": id,
            "token-secret": secret,
            "expiration": expiry,
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    });
    // The answer to an earlier try may have been lost.
    let post = || async {
        if client.get(&path(token)).await?.is_some() {
            Ok(())
        } else {
            client.post(SECRETS, &body).await.map(drop)
        }
    };
    retry(operation, post).await
}

pub async fn revoke(client: &Client, token: &str, operation: &Operation) -> Result<()> {
    let path = path(token);
    retry(operation, || client.delete(&path)).await
}
