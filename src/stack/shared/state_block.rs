//! Reads the `state` block, and connects to the backend that it names.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use serde_json::json;

use crate::config::is_source_file;
use crate::lang::{Code, Files, Value, decode, decode_text, duration, parse_file};
use crate::plan::{Config, tidy};
use crate::providers::openstack::swift::Swift;
use crate::providers::{Attributes, Environment};
use crate::stack::{Result, Stack};
use crate::state::shared::{Bucket, Folder, Log, LogOptions, S3};
use crate::state::{Backend, Encryption, Keyring, Location, State};

/// The lease for a backend that the config no longer names.
const LEASE: Duration = Duration::from_secs(60);

pub(super) struct Block {
    /// `None` without a `state` block.
    pub backend: Option<Backend>,
    /// The config that has it, loaded without the pins in state.
    pub config: Option<Config>,
    pub options: LogOptions,
    pub keys: Arc<Keyring>,
}

impl Stack {
    /// The `state` block's settings, which are read once. The sandbox ignores the block.
    pub(super) fn block(&self) -> Result<&Block> {
        if let Some(block) = self.backends.block.get() {
            return Ok(block);
        }
        let keys = Arc::new(Keyring::new(&self.settings.environment));
        let options = LogOptions { encryption: Encryption::None, lease: LEASE, lock_timeout: Duration::ZERO };
        let mut block = Block { backend: None, config: None, options, keys };
        if self.has_state_block() {
            let config = self.config_without_state()?;
            if let Some((declared, value)) =
                config.root.state.as_ref().zip(config.state_settings().map_err(tidy)?)
            {
                let mut fields = value.to_stored_map();
                fields.insert("type".into(), declared.schema.name.into());
                let backend = serde_json::from_value(fields.into()).ok().filter(|_| value.is_wholly_known());
                let unknown =
                    || Code::UnknownValue.error("the `state` block must be known before anything is read");
                block.backend = Some(backend.ok_or_else(|| unknown().at(&declared.header))?);
                block.options = options_of(&value);
            }
            block.config = Some(config);
        }
        Ok(self.backends.block.get_or_init(|| block))
    }

    /// Whether the root module has a `state` block. It does not load the config, so that local state can be read
    /// while that is broken.
    pub(in crate::stack) fn has_state_block(&self) -> bool {
        static HEADER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?m)^\s*state\s*["\w]"#).expect("the pattern is valid"));
        let saved = self.backends.saved_config.as_ref();
        let disk = saved.map_or_else(|| self.sources(), |(saved, _)| saved.clone()).disk;
        let declares = |name: &String| {
            let Ok(Some(bytes)) = disk.read(name) else { return false };
            let text =
                decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).replace('\0', ""));
            text.contains("state")
                && match decode(name, &bytes).and_then(|file| parse_file(&file).complete()) {
                    Ok(body) => body.blocks.iter().any(|block| &*block.kind.text == "state"),
                    // The block may be the very part that cannot be read, and to miss it would mean the wrong state.
                    Err(_) => HEADER.is_match(&text),
                }
        };
        let names = if self.settings.sandbox { Vec::new() } else { disk.list(".", 0).unwrap_or_default() };
        names.iter().filter(|name| is_source_file(name, ".kp")).any(declares)
    }

    /// The config, loaded before state can be read, and so without the pins in state.
    pub(super) fn config_without_state(&self) -> Result<Config> {
        let loaded = match &self.backends.saved_config {
            Some((sources, pins)) => self.load(sources.clone(), pins)?,
            None => self.load_for(&State::default())?,
        };
        // Its warnings come again when the command loads it.
        let earlier = self.take_warnings();
        let checked = self.check_declarations(&loaded);
        self.warnings.replace(earlier);
        checked.map(|()| loaded.config)
    }

    /// Connects to `backend`, once. `None` is the stack's folder in `.kplan/`.
    pub(super) fn location(&self, backend: Option<&Backend>) -> Result<Location> {
        let Some(backend) = backend else { return Ok(Location::Local(self.state_folder())) };
        let known = &self.backends.locations;
        if let Some((_, location)) = known.borrow().iter().find(|(other, _)| other == backend) {
            return Ok(location.clone());
        }
        let variables = &self.settings.environment;
        let bucket: Arc<dyn Bucket> = match backend {
            Backend::Local { path } => Arc::new(Folder(self.settings.folder.join(path))),
            Backend::S3 { bucket, region, endpoint, .. } => {
                Arc::new(S3::connect(bucket, region.as_deref(), endpoint.as_deref(), variables)?)
            }
            Backend::Swift { container, cloud, region, endpoint, .. } => {
                let mut login = match cloud {
                    Some(cloud) => Attributes::from_iter([("cloud".to_owned(), json!(cloud))]),
                    None => self.provider_login()?,
                };
                login.extend(region.iter().map(|region| ("region".to_owned(), json!(region))));
                let overrides = endpoint.as_ref().map(|url| json!({"object-store": url}));
                login.extend(overrides.map(|urls| ("endpoint_overrides".to_owned(), urls)));
                let (folder, variables) = (self.settings.folder.clone(), variables.clone());
                let environment =
                    Environment { folder, variables, logins: self.logins.clone(), ..Environment::default() };
                Arc::new(Swift::connect(container, &login, &environment)?)
            }
        };
        let Block { keys, options, .. } = self.block()?;
        let location =
            Location::Shared(Log::new(backend, self.name(), bucket, keys.clone(), options.clone()));
        known.borrow_mut().push((backend.clone(), location.clone()));
        Ok(location)
    }

    fn provider_login(&self) -> Result<Attributes> {
        let config = self.block()?.config.clone().map_or_else(|| self.config_without_state(), Ok)?;
        let settings = config.provider_settings().map_err(tidy)?;
        Ok(settings.get("openstack").map(Value::to_stored_map).unwrap_or_default())
    }
}

fn options_of(block: &Value) -> LogOptions {
    let time = |name| block.field(name).as_str().and_then(duration::parse);
    let recipients = block.field("recipients");
    let keys = recipients.children().filter_map(Value::as_str).map(str::to_owned);
    let encryption = match block.field("encryption").as_str() {
        Some("none") => Encryption::None,
        _ if recipients.is_null() => Encryption::Passphrase,
        _ => Encryption::Recipients(keys.collect()),
    };
    LogOptions {
        encryption,
        lease: time("lease").unwrap_or(LEASE),
        lock_timeout: time("lock_timeout").unwrap_or_default(),
    }
}
