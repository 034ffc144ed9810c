//! A real S3 server of the test's own, on loopback.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::object_server::BUCKET;
use crate::support::*;

pub const KEY_ID: &str = "test-key";
pub const SECRET_KEY: &str = "test-secret-of-the-bucket";

pub struct Seaweed {
    pub url: String,
    process: Child,
    client: AmazonS3,
    runtime: Runtime,
    _folder: TempDir,
}

impl Seaweed {
    pub fn start() -> Self {
        let program = lab_folder().join("seaweedfs/bin/weed");
        assert!(program.exists(), "there is no {}. Run `.ci/install-seaweedfs`.", program.display());
        let folder = tempfile::tempdir().unwrap();
        let credentials = json!([{"accessKey": KEY_ID, "secretKey": SECRET_KEY}]);
        let identities =
            json!({"identities": [{"name": "test", "credentials": credentials, "actions": ["Admin"]}]});
        fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();

        let flags = ["master", "volume", "filer", "s3"]
            .map(|part| [format!("{part}.port"), format!("{part}.port.grpc")]);
        let ports: BTreeMap<_, _> = flags.concat().into_iter().zip(free_ports()).collect();
        let here = folder.path().display();
        let log = File::create(folder.path().join("log")).unwrap();
        let process = Command::new(program)
            .env_clear()
            .env("HOME", folder.path())
            .current_dir(folder.path())
            .args([
                "server",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
                "-master.peers=none",
            ])
            .args(["-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"])
            .args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.iam=false"])
            .args([
                format!("-dir={here}"),
                format!("-filer.localSocket={here}/f"),
                format!("-s3.localSocket={here}/s"),
            ])
            .args(ports.iter().map(|(flag, port)| format!("-{flag}={port}")))
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let url = format!("http://127.0.0.1:{}", ports["s3.port"]);
        let client = AmazonS3Builder::new()
            .with_endpoint(&url)
            .with_bucket_name(BUCKET)
            .with_access_key_id(KEY_ID)
            .with_secret_access_key(SECRET_KEY)
            .with_client_options(ClientOptions::new().with_allow_http(true).with_no_system_certificates(true))
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .build()
            .unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let server = Self { url, process, client, runtime, _folder: folder };
        server.make_bucket(ports["filer.port"]);
        server
    }

    /// To SeaweedFS, a bucket is a folder of its filer.
    fn make_bucket(&self, filer: u16) {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        eventually("SeaweedFS to take an object", || {
            self.runtime.block_on(async {
                let _ = client.post(format!("http://127.0.0.1:{filer}/buckets/{BUCKET}/")).send().await;
                self.client.put(&"ready".into(), "ready".into()).await.is_ok()
            })
        });
        // A new server holds up a later write for some 15 s while it adds volumes, which would end a short lease.
        for _ in 0..10 {
            self.runtime.block_on(self.client.put(&"ready".into(), "ready".repeat(1000).into())).unwrap();
        }
    }

    pub fn objects(&self) -> BTreeMap<String, String> {
        self.runtime.block_on(async {
            let mut objects = BTreeMap::new();
            for object in self.client.list(None).try_collect::<Vec<_>>().await.unwrap() {
                let bytes = self.client.get(&object.location).await.unwrap().bytes().await.unwrap();
                objects.insert(object.location.to_string(), String::from_utf8_lossy(&bytes).into_owned());
            }
            objects
        })
    }
}

/// Below those that the kernel hands out, one of which could be taken before the server binds it.
fn free_ports() -> impl Iterator<Item = u16> {
    (rand::random_range(20_000..32_000)..).filter(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
