//! A simulated snapshot. It has the outline of a real one, so that kplan's own checks of the file apply to it.

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use super::store::Store;
use super::world::Cluster;

const PAGE: usize = 512;
/// The header of a bbolt page, and the number by which such a file is known.
const START: [u8; 20] = *b"kplan sandbox 1\n\xED\xDA\x0C\xED";

pub fn write(cluster: &Cluster) -> Vec<u8> {
    let outline = format!("{}kubernetesVersion: v{}", cluster.authority, cluster.store.config.version);
    let mut bytes = [&START[..], serde_json::json!([outline, cluster.store]).to_string().as_bytes()].concat();
    bytes.resize(bytes.len().next_multiple_of(PAGE), b' ');
    let checksum = digest(&SHA256, &bytes);
    [&bytes, checksum.as_ref()].concat()
}

/// A real cluster's snapshot is accepted, and stands for an empty cluster.
pub fn read(bytes: &[u8]) -> Store {
    let content = bytes.get(START.len()..bytes.len().saturating_sub(SHA256_OUTPUT_LEN)).unwrap_or_default();
    serde_json::from_slice::<(String, Store)>(content).unwrap_or_default().1
}
