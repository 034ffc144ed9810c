//! The address and credentials of one cluster's API, and their form as a kubeconfig.

use std::any::Any;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

#[derive(Clone, Default)]
pub struct Access {
    /// The `https` URL to dial.
    pub server: String,
    /// The DNS name to expect in the server's certificate, when `server` is a tunnel's near end.
    pub server_name: Option<String>,
    pub ca_pem: String,
    pub cert_pem: String,
    pub key_pem: String,
    /// Holds a tunnel open.
    pub keep: Option<Arc<dyn Any + Send + Sync>>,
}

impl Access {
    /// A kubeconfig whose cluster and context are called `name`.
    pub fn kubeconfig(&self, name: &str) -> String {
        let (user, name) = (quoted(&format!("{name}-admin")), quoted(name));
        let server_name =
            self.server_name.iter().map(|name| format!("    tls-server-name: {}", quoted(name)));
        let cluster = [
            "apiVersion: v1\nkind: Config\nclusters:".to_owned(),
            format!("- name: {name}\n  cluster:\n    server: {}", quoted(&self.server)),
            format!("    certificate-authority-data: {}", BASE64.encode(&self.ca_pem)),
        ];
        let login = [
            format!("users:\n- name: {user}\n  user:"),
            format!("    client-certificate-data: {}", BASE64.encode(&self.cert_pem)),
            format!("    client-key-data: {}", BASE64.encode(&self.key_pem)),
            format!("contexts:\n- name: {name}\n  context:\n    cluster: {name}\n    user: {user}"),
            format!("current-context: {name}"),
        ];
        cluster.into_iter().chain(server_name).chain(login).map(|lines| lines + "\n").collect()
    }
}

/// A YAML string in plain ASCII, since YAML 1.1 has line breaks that JSON leaves unescaped.
fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_text_in_a_kubeconfig() {
        let name = "no\n\"users\": [\u{85}é\\";
        let access = Access {
            server: "https://[::1]:6443".into(),
            server_name: Some("kubernetes".into()),
            ca_pem: "ca".into(),
            cert_pem: "cert".into(),
            key_pem: "key".into(),
            keep: None,
        };
        let read: serde_json::Value = serde_saphyr::from_str(&access.kubeconfig(name)).unwrap();
        assert_eq!(read["current-context"], name);
        assert_eq!(read["contexts"][0]["context"]["user"], read["users"][0]["name"]);
        assert_eq!(read["users"][0]["user"]["client-key-data"], "a2V5");
        let cluster = serde_json::json!({
            "server": "https://[::1]:6443", "tls-server-name": "kubernetes", "certificate-authority-data": "Y2E=",
        });
        assert_eq!(read["clusters"][0]["cluster"], cluster);
    }
}
