//! From the `state` block to the site that it names.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use serde_json::json;

use super::swift::Swift;
use crate::config::is_source_file;
use crate::lang::{Code, Files, Value, decode, decode_text, duration, parse_file};
use crate::plan::{Config, tidy};
use crate::providers::{Attributes, Environment};
use crate::stack::{Result, Stack, pins};
use crate::state::shared::{Bucket, Folder, Log, S3, Terms};
use crate::state::{Encryption, Keyring, Place, Site, State};

/// For a place that the config no longer names.
const LEASE: Duration = Duration::from_secs(60);

pub(super) struct Block {
    /// `None` without a `state` block.
    pub place: Option<Place>,
    pub terms: Terms,
    pub keys: Arc<Keyring>,
}

impl Stack {
    /// Read once. The sandbox has none.
    pub(super) fn block(&self) -> Result<&Block> {
        if let Some(block) = self.sharing.block.get() {
            return Ok(block);
        }
        let keys = Arc::new(Keyring::new(&self.settings.environment));
        let terms = Terms { encryption: Encryption::None, lease: LEASE, patience: Duration::ZERO };
        let mut block = Block { place: None, terms, keys };
        if self.has_state_block() {
            let config = self.early_config()?;
            if let Some((declared, value)) =
                config.root.state.as_ref().zip(config.state_settings().map_err(tidy)?)
            {
                let mut fields = value.to_stored_map();
                fields.insert("type".into(), declared.schema.name.into());
                let place = serde_json::from_value(fields.into()).ok().filter(|_| value.is_wholly_known());
                let unknown =
                    || Code::UnknownValue.error("the `state` block must be known before anything is read");
                block.place = Some(place.ok_or_else(|| unknown().at(&declared.header))?);
                block.terms = terms_of(&value);
            }
        }
        Ok(self.sharing.block.get_or_init(|| block))
    }

    /// Whether the root module has a `state` block. It does not load the config, so that local state can be read
    /// while that is broken.
    pub(in crate::stack) fn has_state_block(&self) -> bool {
        static HEADER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?m)^\s*state\s*["\w]"#).expect("the pattern is valid"));
        let saved = self.sharing.saved_config.as_ref();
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

    /// The config as it is without the pins in state.
    pub(super) fn early_config(&self) -> Result<Config> {
        let loaded = match &self.sharing.saved_config {
            Some((sources, pins)) => self.load(sources.clone(), pins)?,
            None => self.load(self.sources(), &pins::in_force(&self.read_lock()?, &State::default()))?,
        };
        // Its warnings come again when the command loads it.
        let earlier = self.take_warnings();
        let checked = self.check_declarations(&loaded);
        self.warnings.replace(earlier);
        checked.map(|()| loaded.config)
    }

    /// Logs in if need be. `None` is the stack's folder in `.kplan/`.
    pub(super) fn site(&self, place: Option<&Place>) -> Result<Site> {
        let Some(place) = place else { return Ok(Site::Local(self.state_folder())) };
        if let Some((_, site)) = self.sharing.sites.borrow().iter().find(|(known, _)| known == place) {
            return Ok(site.clone());
        }
        let variables = &self.settings.environment;
        let bucket: Arc<dyn Bucket> = match place {
            Place::Local { path } => Arc::new(Folder(self.settings.folder.join(path))),
            Place::S3 { bucket, region, endpoint, .. } => {
                Arc::new(S3::connect(bucket, region.as_deref(), endpoint.as_deref(), variables)?)
            }
            Place::Swift { container, cloud, region, endpoint, .. } => {
                let mut login = match cloud {
                    Some(cloud) => Attributes::from_iter([("cloud".to_owned(), json!(cloud))]),
                    None => self.provider_login()?,
                };
                login.extend(region.iter().map(|region| ("region".to_owned(), json!(region))));
                let overrides = endpoint.as_ref().map(|url| json!({"object-store": url}));
                login.extend(overrides.map(|urls| ("endpoint_overrides".to_owned(), urls)));
                let (folder, variables) = (self.settings.folder.clone(), variables.clone());
                let environment = Environment { folder, variables, ..Environment::default() };
                Arc::new(Swift::connect(container, &login, &environment)?)
            }
        };
        let Block { keys, terms, .. } = self.block()?;
        let site = Site::Shared(Log::new(place, self.name(), bucket, keys.clone(), terms.clone()));
        self.sharing.sites.borrow_mut().push((place.clone(), site.clone()));
        Ok(site)
    }

    fn provider_login(&self) -> Result<Attributes> {
        let settings = self.early_config()?.provider_settings().map_err(tidy)?;
        Ok(settings.get("openstack").map(Value::to_stored_map).unwrap_or_default())
    }
}

fn terms_of(block: &Value) -> Terms {
    let time = |name| block.field(name).as_str().and_then(duration::parse);
    let recipients = block.field("recipients");
    let encryption = match block.field("encryption").as_str() {
        Some("none") => Encryption::None,
        _ if recipients.is_null() => Encryption::Passphrase,
        _ => Encryption::Recipients(
            recipients.children().filter_map(Value::as_str).map(str::to_owned).collect(),
        ),
    };
    Terms {
        encryption,
        lease: time("lease").unwrap_or(LEASE),
        patience: time("lock_timeout").unwrap_or_default(),
    }
}
