//! `cloudinit_config`: several pieces of user data as one MIME message.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::{Compression, GzBuilder};

use super::Local;
use crate::providers::json::with;
use crate::providers::prelude::*;
use crate::providers::sensitive_if;
use crate::providers::sha256::sha256;

const BOUNDARY: &str = "MIMEBOUNDARY";
const CONTENT_TYPE: &str = "text/plain";

pub(super) fn definition() -> Definition<Local> {
    Definition::data_source(schema(), |_| CloudInit)
}

fn schema() -> Schema {
    let header = |name, docs| Attribute::string(name, docs).canonical(one_line);
    let part = Block::new(vec![
        Attribute::string("content", "The part's text.").required(),
        header("content_type", "Its MIME type, such as `text/cloud-config`.").default(CONTENT_TYPE),
        header("filename", "The name under which cloud-init keeps it."),
        header("merge_type", "How cloud-init merges it with earlier parts."),
    ]);
    let attributes = vec![
        Attribute::block("part", Nesting::List, part, "The parts, in order.").required(),
        Attribute::bool("gzip", "Whether to compress the message. This needs `base64_encode`.").default(true),
        Attribute::bool("base64_encode", "Whether to encode the message in Base64.").default(true),
        Attribute::string("boundary", "The line between the parts.").default(BOUNDARY).canonical(boundary),
        Attribute::string("rendered", "The message, for a server's `user_data`.").computed(),
        Attribute::string("id", "The SHA-256 of the message, before compression and encoding.").computed(),
    ];
    let docs =
        "Joins cloud-init files and scripts into one multi-part message. Equal parts give equal bytes.";
    Schema::new("cloudinit_config", docs, attributes)
        .refined_by(check)
        .state_only()
        .adjusted_by(pass_on_sensitivity)
}

fn one_line(value: &Value) -> Checked {
    let fits = value.as_str().is_none_or(|text| !text.contains(char::is_control));
    require(fits, value, "It goes into a header, so it must be one line with no control characters.")
}

fn boundary(value: &Value) -> Checked {
    let text = value.as_str().unwrap_or_default();
    let fits =
        (1..=70).contains(&text.len()) && is_alphanumeric_or("'()+_,-./:=? ", text) && !text.ends_with(' ');
    require(fits, value, "A boundary is 1 to 70 letters, digits and characters of `'()+_,-./:=?`.")
}

fn check(fields: &mut Fields) -> Vec<Problem> {
    let mut problems = Vec::new();
    if (field(fields, "gzip").as_bool(), field(fields, "base64_encode").as_bool())
        == (Some(true), Some(false))
    {
        let hint = "Set `gzip = false` as well.";
        problems.push(Problem::new("base64_encode", "compressed data must be encoded").hint(hint));
    }
    let parts = field(fields, "part");
    if parts.as_items().is_some_and(<[Value]>::is_empty) {
        problems.push(Problem::new("part", "there must be at least one `part`"));
    }
    let Some(delimiter) = field(fields, "boundary").as_str().map(|text| format!("--{text}")) else {
        return problems;
    };
    for (index, part) in parts.as_items().unwrap_or_default().iter().enumerate() {
        let content = part.field("content").as_str().unwrap_or_default();
        if content.split(['\r', '\n']).any(|line| line.starts_with(&delimiter)) {
            let problem =
                Problem::new(Path::from("part").index(index).key("content"), "a part holds the boundary")
                    .detail("A line of it starts with the boundary, where cloud-init would end the part.");
            problems.push(problem.hint("Set another `boundary`."));
        }
    }
    problems
}

fn pass_on_sensitivity(draft: &mut Draft<'_>) {
    for name in ["rendered", "id"] {
        draft
            .planned
            .insert(name.into(), sensitive_if(draft.config.holds_sensitive(), field(&draft.planned, name)));
    }
}

struct CloudInit;

#[async_trait]
impl LookUp for CloudInit {
    async fn look_up(&self, query: &Attributes, _: Pinning<'_>) -> Result<Answer> {
        let message = message(query);
        let id = sha256(message.as_bytes());
        let is_on = |name| query.get(name) != Some(&Json::Bool(false));
        let rendered = match (is_on("base64_encode"), is_on("gzip")) {
            (false, _) => message,
            (true, false) => BASE64.encode(message),
            (true, true) => BASE64
                .encode(gzip(&message).map_err(|cause| Error::new(format!("cannot compress: {cause}")))?),
        };
        Ok(Answer {
            attributes: with(query, [("rendered", rendered.into()), ("id", id.into())]),
            ..Answer::default()
        })
    }
}

/// Laid out as by Terraform's provider, down to its one bare line feed.
fn message(query: &Attributes) -> String {
    let boundary = query.at("boundary").as_str().unwrap_or(BOUNDARY);
    let mut message =
        format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\r\n\r\n");
    for part in query.items("part").iter().filter_map(Json::as_object) {
        let given = |name| part.at(name).as_str().filter(|value| !value.is_empty());
        let quoted = |name: &str| name.replace('\\', "\\\\").replace('"', "\\\"");
        let lines = [
            Some(format!("--{boundary}")),
            given("filename")
                .map(|name| format!("Content-Disposition: attachment; filename=\"{}\"", quoted(name))),
            Some("Content-Transfer-Encoding: 7bit".into()),
            Some(format!("Content-Type: {}", given("content_type").unwrap_or(CONTENT_TYPE))),
            Some("Mime-Version: 1.0".into()),
            given("merge_type").map(|merge| format!("X-Merge-Type: {merge}")),
            Some(String::new()),
            Some(given("content").unwrap_or_default().into()),
        ];
        message.extend(lines.into_iter().flatten().map(|line| line + "\r\n"));
    }
    format!("{message}--{boundary}--\r\n")
}

fn gzip(text: &str) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzBuilder::new().mtime(0).write(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}
