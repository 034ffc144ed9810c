//! The keys with which the API server encrypts Secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::cluster::Flags;
use super::config::{EXTRAS, Files};

/// In a cluster's `private`.
pub const SECRETS_KEYS: &str = "secrets_keys";

/// A key is known by its position.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SecretsKeys {
    /// Every key that the cluster has had, since an older snapshot needs an older key.
    keys: Vec<String>,
    /// `None` while Secrets are written as they are.
    writer: Option<usize>,
    /// Those from here on decrypt.
    first_reader: usize,
    /// The cluster ran with no key at first, so a snapshot may have Secrets in clear.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    began_in_clear: bool,
}

impl SecretsKeys {
    pub fn add(&mut self) {
        self.keys.push(BASE64.encode(rand::random::<[u8; 32]>()));
    }

    /// [`SecretsKeys::add`] for a cluster that has run.
    pub fn add_later(&mut self) {
        self.began_in_clear |= self.keys.is_empty();
        self.add();
    }

    pub fn write_with_newest(&mut self, encrypts: bool) {
        self.writer = self.keys.len().checked_sub(1).filter(|_| encrypts);
    }

    pub fn drop_old(&mut self) {
        self.first_reader = self.writer.unwrap_or(self.keys.len());
    }

    /// Returns whether Secrets were ever stored in another way than they are now.
    pub fn read_with_all(&mut self) -> bool {
        std::mem::take(&mut self.first_reader) > 0 || self.began_in_clear
    }

    pub fn flags(&self) -> Flags {
        let flag = ("encryption-provider-config".to_owned(), format!("{EXTRAS}/encryption.json"));
        Flags::from_iter((!self.keys.is_empty()).then_some(flag))
    }

    /// For a control plane. The second is for when the state is lost.
    pub fn files(&self) -> Files {
        let files = [("encryption.json", self.configuration()), ("secrets-keys.json", json!(self))];
        let files = files.into_iter().filter(|_| !self.keys.is_empty());
        files.map(|(name, json)| (format!("{EXTRAS}/{name}"), json.to_string())).collect()
    }

    /// The first key of the first provider writes, and all read. What is not encrypted can always be read.
    fn configuration(&self) -> Json {
        let mut readers = Vec::from_iter(self.keys.iter().enumerate().skip(self.first_reader));
        readers.sort_by_key(|(at, _)| Some(*at) != self.writer);
        let keys =
            readers.iter().map(|(at, secret)| json!({"name": format!("key{}", at + 1), "secret": secret}));
        let secretbox = (!readers.is_empty()).then(|| json!({"secretbox": {"keys": Json::from_iter(keys)}}));
        let mut providers = Vec::from_iter(secretbox);
        providers.insert(if self.writer.is_some() { providers.len() } else { 0 }, json!({"identity": {}}));
        json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": providers}],
        })
    }
}
