//! Digests of strings and files, and the other functions of cryptography.

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, SHA512, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, Pkcs1PrivateDecryptingKey, PrivateDecryptingKey};
use md5::{Digest, Md5};
use ssh_key::HashAlg;
use ssh_key::authorized_keys::Entry;
use uuid::Uuid;

use super::encoding::{base64, from_base64, utf8};
use super::files::{PATH, read};
use super::signature::{Arguments, CallResult, Function, Kind, function, invalid, text};
use super::string::STRING;

const STEPS_TO_DECRYPT: u64 = 20_000;

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("base64sha256", STRING, Kind::String, "The SHA-256 of the string, in Base64.",
        |a| base64(digest(&SHA256, a.text(0).as_bytes()))),
    function("base64sha512", STRING, Kind::String, "The SHA-512 of the string, in Base64.",
        |a| base64(digest(&SHA512, a.text(0).as_bytes()))),
    function("filebase64sha256", PATH, Kind::String, "The SHA-256 of the file's bytes, in Base64.",
        |a| base64(digest(&SHA256, &read(a)?))),
    function("filebase64sha512", PATH, Kind::String, "The SHA-512 of the file's bytes, in Base64.",
        |a| base64(digest(&SHA512, &read(a)?))),
    function("filemd5", PATH, Kind::String, "The MD5 of the file's bytes, in hexadecimal.", |a| md5(&read(a)?)),
    function("filesha1", PATH, Kind::String, "The SHA-1 of the file's bytes, in hexadecimal.",
        |a| sha(&SHA1, &read(a)?)),
    function("filesha256", PATH, Kind::String, "The SHA-256 of the file's bytes, in hexadecimal.",
        |a| sha(&SHA256, &read(a)?)),
    function("filesha512", PATH, Kind::String, "The SHA-512 of the file's bytes, in hexadecimal.",
        |a| sha(&SHA512, &read(a)?)),
    function("md5", STRING, Kind::String, "The MD5 of the string, in hexadecimal.", |a| md5(a.text(0).as_bytes())),
    function("rsadecrypt", &[("ciphertext", Kind::String), ("private_key", Kind::String)], Kind::String,
        "The text that Base64 of RSA with PKCS #1 v1.5 padding holds.", rsadecrypt),
    function("sha1", STRING, Kind::String, "The SHA-1 of the string, in hexadecimal.",
        |a| sha(&SHA1, a.text(0).as_bytes())),
    function("sha256", STRING, Kind::String, "The SHA-256 of the string, in hexadecimal.",
        |a| sha(&SHA256, a.text(0).as_bytes())),
    function("sha512", STRING, Kind::String, "The SHA-512 of the string, in hexadecimal.",
        |a| sha(&SHA512, a.text(0).as_bytes())),
    function("sshfingerprint", &[("public_key", Kind::String)], Kind::String,
        "The `SHA256:…` fingerprint of an OpenSSH public key. One that is cut short is an error.", sshfingerprint),
    function("uuidv5", &[("namespace", Kind::String), ("name", Kind::String)], Kind::String,
        "The UUID of a name in the namespace `dns`, `url`, `oid`, `x500` or a UUID.", uuidv5),
];

fn md5(bytes: &[u8]) -> CallResult {
    text(hex::encode(Md5::digest(bytes)))
}

fn sha(algorithm: &'static Algorithm, bytes: &[u8]) -> CallResult {
    text(hex::encode(digest(algorithm, bytes)))
}

fn uuidv5(a: &Arguments<'_>) -> CallResult {
    let namespace = match a.text(0) {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => Uuid::parse_str(other)
            .map_err(|_| invalid(0, "`dns`, `url`, `oid`, `x500` or a UUID is required"))?,
    };
    text(Uuid::new_v5(&namespace, a.text(1).as_bytes()).to_string())
}

fn sshfingerprint(a: &Arguments<'_>) -> CallResult {
    let entry = Some(a.text(0).trim())
        .filter(|line| !line.contains('\n'))
        .and_then(|line| line.parse::<Entry>().ok());
    let entry = entry.ok_or_else(|| invalid(0, "this is not one whole OpenSSH public key"))?;
    text(entry.public_key().fingerprint(HashAlg::Sha256).to_string())
}

fn rsadecrypt(a: &Arguments<'_>) -> CallResult {
    a.evaluator.budget.spend(STEPS_TO_DECRYPT)?;
    let key = decrypting_key(a.text(1)).ok_or_else(|| {
        invalid(1, "an RSA key of 2048 bits or more is required, in PEM as PKCS #1 or PKCS #8")
    })?;
    let mut buffer = vec![0; key.min_output_size()];
    let plain = key.decrypt(&from_base64(a.text(0))?, &mut buffer);
    utf8(plain.map_err(|_| invalid(0, "this was not encrypted for that key"))?)
}

fn decrypting_key(pem: &str) -> Option<Pkcs1PrivateDecryptingKey> {
    let body: String = pem.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
    let der = from_base64(&body).ok()?;
    let pair = KeyPair::from_der(&der).or_else(|_| KeyPair::from_pkcs8(&der)).ok()?;
    Pkcs1PrivateDecryptingKey::new(PrivateDecryptingKey::from_pkcs8(pair.as_der().ok()?.as_ref()).ok()?).ok()
}
