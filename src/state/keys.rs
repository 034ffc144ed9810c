//! Encrypts state with age. A random data key encrypts the stored objects, and is itself encrypted
//! ("wrapped") with the user's passphrase or to their recipients. The user's secrets come from the
//! environment alone.

// The crate would have new keys be post-quantum, but `age-keygen` makes X25519 keys by default.
#![allow(deprecated)]

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs, iter};

use age::DecryptError::{DecryptionFailed, KeyDecryptionFailed, NoMatchingKeys};
use age::armor::ArmoredReader;
use age::secrecy::{ExposeSecret, SecretString};
use age::{DecryptError, Decryptor, Encryptor, Identity, Recipient, pq, scrypt, x25519};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD as BASE64, URL_SAFE_NO_PAD};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::files::write_private;
use super::{Error, Result};

const PASSPHRASE: &str = "KPLAN_STATE_PASSPHRASE";
const OLD_PASSPHRASE: &str = "KPLAN_STATE_OLD_PASSPHRASE";
const KEY: &str = "KPLAN_STATE_KEY";
const KEY_FILE: &str = "KPLAN_STATE_KEY_FILE";
const SHORTEST_PASSPHRASE: usize = 12;
/// The work factor that the `age` program uses.
const SCRYPT_WORK: u8 = 18;
/// The crate's own limit depends on this machine's speed, and would refuse what a much faster one wrote.
const MAX_SCRYPT_WORK: u8 = 22;
/// A folder in memory that only the user can read, and that goes when they log out.
const RUNTIME_FOLDER: &str = "XDG_RUNTIME_DIR";
/// For the copy of a data key in that folder, where nobody else can try passphrases on it.
const SESSION_SCRYPT_WORK: u8 = 12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encryption {
    #[default]
    None,
    Passphrase,
    Recipients(BTreeSet<String>),
}

/// The user's passphrases and secret keys. It has no `Debug`, so that they cannot be logged.
pub struct Keyring {
    variables: BTreeMap<&'static str, String>,
    /// A cache of data keys by their wrapped form, since trying a passphrase takes a second.
    unwrapped: Mutex<HashMap<String, DataKey>>,
}

/// The key that encrypts the stored objects. Its public half is secret too.
#[derive(Clone, Default)]
pub(super) struct DataKey {
    /// `None` for state that is kept in clear.
    identity: Option<x25519::Identity>,
    pub wrapped: Option<WrappedKey>,
    /// Only the old passphrase opened it.
    has_old_passphrase: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WrappedKey {
    encryption: Encryption,
    /// An age file, in Base64, that holds an age identity.
    age: String,
}

/// Some JSON, as it is stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Clear(Box<RawValue>),
    /// An age file, in Base64.
    Age(String),
}

fn recipient(text: &str) -> Result<Box<dyn Recipient>, &'static str> {
    match (text.parse::<x25519::Recipient>(), text.parse::<pq::Recipient>()) {
        (Ok(key), _) => Ok(Box::new(key)),
        (_, Ok(key)) => Ok(Box::new(key)),
        _ => Err("Each must be a public age key, which starts with `age1`. `age-keygen` makes one."),
    }
}

pub fn check_recipient(text: &str) -> Result<(), &'static str> {
    recipient(text).map(drop)
}

fn encrypt_to(recipients: &[Box<dyn Recipient>], bytes: &[u8]) -> Result<Vec<u8>> {
    let encryptor =
        Encryptor::with_recipients(recipients.iter().map(|one| &**one)).map_err(Error::unstorable)?;
    let mut writer = encryptor.wrap_output(Vec::new()).map_err(Error::unstorable)?;
    writer.write_all(bytes).and_then(|()| writer.finish()).map_err(Error::unstorable)
}

fn decrypt_with(identity: &dyn Identity, bytes: &[u8]) -> Result<Vec<u8>, DecryptError> {
    let mut clear = Vec::new();
    Decryptor::new_buffered(ArmoredReader::new(bytes))?
        .decrypt(iter::once(identity))?
        .read_to_end(&mut clear)?;
    Ok(clear)
}

fn damaged(what: &str) -> Error {
    Error::invalid(what, "it is damaged, and cannot be decrypted")
}

impl Keyring {
    pub fn new(environment: &BTreeMap<String, String>) -> Self {
        let variables =
            [PASSPHRASE, OLD_PASSPHRASE, KEY, KEY_FILE, RUNTIME_FOLDER].into_iter().filter_map(|name| {
                let value = environment.get(name)?.trim_end_matches(['\r', '\n']);
                (!value.is_empty()).then(|| (name, value.to_owned()))
            });
        Self { variables: variables.collect(), unwrapped: Mutex::default() }
    }

    /// `bytes` as an age file, or unchanged if `encryption` is none.
    pub fn encrypt(&self, encryption: &Encryption, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let recipients: Vec<Box<dyn Recipient>> = match encryption {
            Encryption::None => return Ok(bytes),
            Encryption::Passphrase => {
                let mut recipient = scrypt::Recipient::new(self.new_passphrase()?);
                // The crate calibrates to one second, which on a busy machine is little work. The fixed
                // factor is too slow for a debug build.
                if !cfg!(debug_assertions) {
                    recipient.set_work_factor(SCRYPT_WORK);
                }
                vec![Box::new(recipient)]
            }
            Encryption::Recipients(keys) => {
                keys.iter().map(|key| recipient(key).map_err(Error::unstorable)).collect::<Result<_>>()?
            }
        };
        encrypt_to(&recipients, &bytes)
    }

    /// What is not an age file comes back as it is.
    pub fn decrypt(&self, bytes: Vec<u8>, what: &str) -> Result<Vec<u8>> {
        let is_age = bytes.starts_with(b"age-encryption.org/") || bytes.starts_with(b"-----BEGIN AGE");
        if is_age { Ok(self.open(&bytes, what)?.0) } else { Ok(bytes) }
    }

    /// Decrypts an age file. Also returns the environment variable whose key fitted.
    fn open(&self, bytes: &[u8], what: &str) -> Result<(Vec<u8>, &'static str)> {
        let header = Decryptor::new_buffered(ArmoredReader::new(bytes)).map_err(|_| damaged(what))?;
        let is_scrypt = header.is_scrypt();
        let identities = if is_scrypt { self.passphrases() } else { self.secret_keys()? };
        for (variable, identity) in &identities {
            match decrypt_with(&**identity, bytes) {
                Ok(clear) => return Ok((clear, variable)),
                Err(NoMatchingKeys | DecryptionFailed | KeyDecryptionFailed) => {}
                Err(_) => return Err(damaged(what)),
            }
        }
        let key_hint =
            format!("Put the secret key of one of its recipients in {KEY}, or name its file in {KEY_FILE}.");
        let (cause, hint) = match (is_scrypt, identities.is_empty()) {
            (true, true) => ("it needs a passphrase", format!("Set {PASSPHRASE}.")),
            (true, false) => (
                "the passphrase is wrong",
                format!("Check {PASSPHRASE}. While it is being changed, set {OLD_PASSPHRASE} as well."),
            ),
            (false, true) => ("it needs an age key", key_hint),
            (false, false) => ("it is not encrypted to your key", key_hint),
        };
        Err(Error::with_hint(format!("cannot decrypt {what}: {cause}"), hint))
    }

    fn new_passphrase(&self) -> Result<SecretString> {
        match self.variables.get(PASSPHRASE) {
            Some(text) if text.chars().count() >= SHORTEST_PASSPHRASE => Ok(text.clone().into()),
            Some(_) => Err(Error::with_hint(
                format!("{PASSPHRASE} has fewer than {SHORTEST_PASSPHRASE} characters"),
                "Whoever can read the stored objects can try passphrases at leisure. Use a long, random one.",
            )),
            None => Err(Error::with_hint(
                "state holds private keys and must be encrypted, but there is nothing to encrypt it with",
                format!(
                    "Set {PASSPHRASE}, or list `recipients` in the `state` block. \
                     To keep every secret in clear, write `encryption = \"none\"` there."
                ),
            )),
        }
    }

    fn passphrases(&self) -> Vec<(&'static str, Box<dyn Identity>)> {
        let identity = |variable| {
            let mut identity = scrypt::Identity::new(self.variables.get(variable)?.clone().into());
            identity.set_max_work_factor(MAX_SCRYPT_WORK);
            Some((variable, Box::new(identity) as Box<dyn Identity>))
        };
        [PASSPHRASE, OLD_PASSPHRASE].into_iter().filter_map(identity).collect()
    }

    fn secret_keys(&self) -> Result<Vec<(&'static str, Box<dyn Identity>)>> {
        // The message leaves out the path, in case it is the key itself.
        let unreadable = |cause| {
            Error::with_hint(format!("cannot read the file in {KEY_FILE}: {cause}"), "Check its path.")
        };
        let file = self.variables.get(KEY_FILE).map(fs::read_to_string).transpose().map_err(unreadable)?;
        let mut keys = Vec::<(_, Box<dyn Identity>)>::new();
        for (variable, text) in [(KEY, self.variables.get(KEY)), (KEY_FILE, file.as_ref())] {
            let lines = text.into_iter().flat_map(|text| text.lines()).map(str::trim);
            for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
                match (line.parse::<x25519::Identity>(), line.parse::<pq::Identity>()) {
                    (Ok(key), _) => keys.push((variable, Box::new(key))),
                    (_, Ok(key)) => keys.push((variable, Box::new(key))),
                    _ => {
                        let message = format!("{variable} gives something that is not a secret age key");
                        let hint = "Each line is a comment, or starts with AGE-SECRET-KEY-.";
                        return Err(Error::with_hint(message, hint));
                    }
                }
            }
        }
        Ok(keys)
    }

    pub(super) fn new_data_key(&self, encryption: &Encryption) -> Result<DataKey> {
        if *encryption == Encryption::None {
            return Ok(DataKey::default());
        }
        let identity = x25519::Identity::generate();
        let file =
            self.encrypt(encryption, format!("{}\n", identity.to_string().expose_secret()).into_bytes())?;
        if *encryption != Encryption::Passphrase {
            // Check that the user has a key for it, or this command would lock them out.
            self.open(&file, "what would be written")?;
        }
        let wrapped = WrappedKey { encryption: encryption.clone(), age: BASE64.encode(file) };
        let key =
            DataKey { identity: Some(identity), wrapped: Some(wrapped.clone()), has_old_passphrase: false };
        self.unwrapped.lock().unwrap_or_else(PoisonError::into_inner).insert(wrapped.age, key.clone());
        Ok(key)
    }

    pub(super) fn data_key(&self, wrapped: Option<&WrappedKey>, what: &str) -> Result<DataKey> {
        let Some(wrapped) = wrapped else { return Ok(DataKey::default()) };
        let mut known = self.unwrapped.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = known.get(&wrapped.age) {
            return Ok(key.clone());
        }
        let (text, variable) = self.unwrap_key(wrapped, what)?;
        let identity = String::from_utf8_lossy(&text).trim().parse().map_err(|_| damaged(what))?;
        let key = DataKey {
            identity: Some(identity),
            wrapped: Some(wrapped.clone()),
            has_old_passphrase: variable == OLD_PASSPHRASE,
        };
        known.insert(wrapped.age.clone(), key.clone());
        Ok(key)
    }

    /// A passphrase takes a second to try, so the first command of a login session leaves a copy of the key
    /// that the same passphrase opens at once.
    fn unwrap_key(&self, wrapped: &WrappedKey, what: &str) -> Result<(Vec<u8>, &'static str)> {
        let copy = self.session_copy(wrapped);
        if let Some(opened) = copy.as_ref().and_then(|path| self.open(&fs::read(path).ok()?, what).ok()) {
            return Ok(opened);
        }
        let (text, variable) = self.open(&BASE64.decode(&wrapped.age).map_err(|_| damaged(what))?, what)?;
        if let Some(path) = copy {
            let mut recipient = scrypt::Recipient::new(self.variables[variable].clone().into());
            recipient.set_work_factor(SESSION_SCRYPT_WORK);
            // Without the copy, the next command is only slower.
            let _ = write_private(&path, &encrypt_to(&[Box::new(recipient)], &text)?);
        }
        Ok((text, variable))
    }

    fn session_copy(&self, wrapped: &WrappedKey) -> Option<PathBuf> {
        let folder = Path::new(self.variables.get(RUNTIME_FOLDER)?);
        let is_private = fs::metadata(folder).is_ok_and(|found| found.mode() & 0o077 == 0);
        let name = format!("kplan-{}.age", URL_SAFE_NO_PAD.encode(digest(&SHA256, wrapped.age.as_bytes())));
        (is_private && folder.is_absolute() && wrapped.encryption == Encryption::Passphrase)
            .then(|| folder.join(name))
    }
}

impl DataKey {
    /// Whether this key is wrapped as the config and the environment now ask.
    pub fn matches(&self, wanted: &Encryption) -> bool {
        !self.has_old_passphrase
            && self.wrapped.as_ref().map_or(&Encryption::None, |key| &key.encryption) == wanted
    }

    pub fn wrap(&self, content: &impl Serialize) -> Result<Body> {
        let json = to_raw_value(content).map_err(Error::unstorable)?;
        let Some(identity) = &self.identity else { return Ok(Body::Clear(json)) };
        Ok(Body::Age(BASE64.encode(encrypt_to(&[Box::new(identity.to_public())], json.get().as_bytes())?)))
    }

    /// `None` when it is damaged, or was not made with this key.
    pub fn unwrap<T: DeserializeOwned>(&self, body: &Body) -> Option<T> {
        match (body, &self.identity) {
            (Body::Clear(json), None) => serde_json::from_str(json.get()).ok(),
            (Body::Age(text), Some(identity)) => {
                serde_json::from_slice(&decrypt_with(identity, &BASE64.decode(text).ok()?).ok()?).ok()
            }
            _ => None,
        }
    }
}

/// Completes "kept …".
impl fmt::Display for Encryption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("in clear, with every secret in it"),
            Self::Passphrase => write!(f, "encrypted with the passphrase in {PASSPHRASE}"),
            Self::Recipients(keys) => {
                write!(f, "encrypted to {}", keys.iter().map(|key| format!("{key:.62}")).join(", "))
            }
        }
    }
}
