//! The attributes of `openstack_image`, and which changes need a new upload.

use std::time::Duration;

use super::checksum;
use super::source::{FILE, URL};
use crate::lang::{Path, Value};
use crate::net;
use crate::providers::canonical::{Checked, exactly_one_of, whole_number};
use crate::providers::openstack::attributes::{name, tags};
use crate::providers::{Attribute, Draft, ExternalInputs, Problem, Replacement, Schema};

const DISK_FORMATS: &[&str] =
    &["qcow2", "raw", "iso", "vmdk", "vdi", "vhd", "vhdx", "ploop", "aki", "ami", "ari"];
const CONTAINER_FORMATS: &[&str] = &["bare", "ovf", "ova", "docker", "compressed", "aki", "ami", "ari"];
/// Glance keeps properties among its own fields, of which these are the names.
const RESERVED: &str = "checksum container_format created_at direct_url disk_format file id locations min_disk \
    min_ram name os_hash_algo os_hash_value os_hidden owner protected schema self size status stores tags \
    updated_at virtual_size visibility";

pub fn schema() -> Schema {
    let minimum = |name, docs| {
        Attribute::number(name, docs).default(0).canonical(|number| whole_number(number, 0, i32::MAX.into()))
    };
    let attributes = vec![
        name().required(),
        Attribute::string(FILE, "The file to upload, relative to the root module's folder or to `~/`. It is read only to create the image."),
        Attribute::string(URL, "The URL to download it from. The bytes pass through kplan and are not stored.")
            .canonical(url)
            .mistaken_for(&["url", "web_download"]),
        Attribute::string("image_source_username", "The user for HTTP basic authentication at that URL.").login(),
        Attribute::string("image_source_password", "That user's password.").sensitive().login(),
        Attribute::string(
            "source_checksum",
            "The SHA-256 or SHA-512 of the file before it is unpacked, in hex. With it, the source can move without a \
             new upload. Left out, it is the SHA-256 of what was read.",
        )
        .optional_computed()
        .canonical(checksum::canonical)
        .replaces()
        .mistaken_for(&["verify_checksum", "sha256"]),
        Attribute::bool("decompress", "Whether a source in the xz or gzip format is unpacked.").default(true).replaces(),
        Attribute::string("disk_format", "The format of the unpacked disk.").required().one_of(DISK_FORMATS).replaces(),
        Attribute::string("container_format", "What the disk is wrapped in.")
            .default("bare")
            .one_of(CONTAINER_FORMATS)
            .replaces(),
        Attribute::string("visibility", "Who may use it.")
            .default("private")
            .one_of(&["private", "shared", "community", "public"]),
        Attribute::bool("protected", "Whether Glance refuses to delete it.").default(false),
        Attribute::bool("hidden", "Whether lists leave it out.").default(false),
        minimum("min_disk_gb", "The least disk that it boots on, in GiB."),
        minimum("min_ram_mb", "The least memory that it boots with, in MiB."),
        Attribute::string_map("properties", "Properties such as `os_distro`. Those that others set are left alone.")
            .default_empty()
            .canonical(properties)
            .mistaken_for(&["metadata"]),
        tags(),
        Attribute::number("size_bytes", "The size of the unpacked image.").computed(),
        Attribute::string("checksum", "Glance's MD5 of the unpacked image.").computed(),
        Attribute::string("os_hash_value", "Glance's secure hash of the unpacked image, normally SHA-512.").computed(),
        Attribute::string("owner", "The id of the project that owns it.").computed(),
    ];
    let image = Schema::new("openstack_image", "A Glance image, uploaded from a file or a URL.", attributes);
    Schema {
        timeout: Duration::from_secs(2 * 3600),
        adjust: Some(adjust),
        replacement: Replacement { create_first: true, ..Default::default() },
        external: ExternalInputs { upload: Some(upload), ..Default::default() },
        ..image
    }
    .refined_by(|fields| Vec::from_iter(exactly_one_of(fields, &[FILE, URL])))
}

fn url(value: &Value) -> Checked {
    let text = value.as_str().unwrap_or_default();
    if url::Url::parse(text).is_ok_and(|url| !url.username().is_empty() || url.password().is_some()) {
        return Err("A login in the URL would show in plans. Use `image_source_username` and `image_source_password`.".into());
    }
    net::parse_url(text).map(|_| value.clone())
}

fn properties(map: &Value) -> Checked {
    for (key, _) in map.as_entries().unwrap_or_default() {
        if RESERVED.split_whitespace().any(|field| field == &**key) || key.starts_with("os_glance") {
            return Err(format!("`{key}` is one of Glance's own fields, and cannot be a property."));
        }
        if !(1..=255).contains(&key.chars().count()) {
            return Err("A property's name has 1 to 255 characters.".into());
        }
    }
    Ok(map.clone())
}

fn upload(image: &Value) -> Option<&'static str> {
    (!image.field(FILE).is_null() && image.field("source_checksum").is_unknown()).then_some(FILE)
}

fn adjust(draft: &mut Draft<'_>) {
    let Some(prior) = draft.prior else { return };
    if draft.config.field("source_checksum").is_null() {
        let moved = |name: &&str| prior.field(name) != draft.config.field(name);
        draft.replace.extend([FILE, URL].into_iter().filter(moved).map(Path::from));
    }
    if !draft.replace.is_empty() && prior.field("protected").as_bool() == Some(true) {
        let problem = Problem::new("protected", "a protected image cannot be replaced");
        draft.problems.push(problem.hint("Apply `protected = false` first, with no other change."));
    }
}
