//! The conversions of servers that `terraform.yaml` cannot express. Terraform names images, networks and
//! security groups where kplan takes their ids, and has one `block_device` for boot and data volumes.

use itertools::Itertools;

use super::arguments::{Converter, Overrides};
use super::edit::{Item, argument, bare, blank_as_null, commented_out, constant_text, simplified};
use super::expression::Scope;
use super::names::address;
use super::nested::{Element, Nested, list, single};
use crate::graph::Mode;
use crate::lang::ast::{Block, Expr, ExprKind, TemplatePart};
use crate::providers::openstack::nova::is_host_name;

pub const SERVER: &str = "openstack_server";
const GROUP: &str = "openstack_security_group";
const NETWORK: &str = "openstack_network";
pub const IMAGE: &str = "openstack_image";
pub const ANY_NAME: &str = "any_name = true";

pub fn overrides<'a>(
    converter: &mut Converter<'a, '_>,
    block: &'a Block,
    within: &str,
    scope: &Scope<'a>,
) -> Overrides {
    let given = |name| argument(&block.body, name);
    match (converter.rule.to.as_str(), within) {
        (SERVER, "") => {
            let mut overrides = disks(converter, block, scope);
            let groups = given("security_groups").map(|names| group_ids(converter, names, scope));
            overrides.extend(groups.map(|ids| ("security_groups", format!("security_group_ids = {ids}"))));
            if let Some((id, name)) = given("flavor_id").zip(given("flavor_name")) {
                let id = blank_as_null("", &scope.render(id));
                let name = simplified(&format!("({id}) == null ? {} : null", scope.operand(name)));
                overrides.insert("flavor_id", format!("flavor_id = {id}"));
                overrides.insert("flavor_name", format!("flavor_name = {name}"));
            }
            overrides
        }
        (SERVER, "network.") => interface(converter, block, scope),
        ("openstack_floating_ip_association", "") => {
            let port = given("instance_id").map(|server| match scope.only_reads(server, SERVER, "id") {
                true => format!("port_id = {}", scope.swapping(SERVER, "id", "port_id").render(server)),
                false => {
                    let why = "A floating IP leads to a port, such as a server's `port_id`.";
                    let placeholder = converter.placeholder("port_id", why, &server.span);
                    format!("{}\nport_id = {placeholder}", commented_out(why, &server.span))
                }
            });
            Overrides::from_iter(port.map(|port| ("instance_id", port)))
        }
        _ => Overrides::new(),
    }
}

/// `any_name = true`, if a server's name is not a valid host name.
pub fn additions(converter: &Converter<'_, '_>) -> Option<String> {
    let mut names = converter.instances.iter().filter_map(|instance| instance.attributes["name"].as_str());
    let has_odd_letters = |part: &TemplatePart| matches!(part, TemplatePart::Literal(text) if !is_host_name(&format!("a{text}a")));
    let written = argument(&converter.block.body, "name").map(|name| &name.kind);
    let is_odd = matches!(written, Some(ExprKind::Template(parts)) if parts.iter().any(has_odd_letters));
    (converter.rule.to == SERVER && (is_odd || names.any(|name| !is_host_name(name))))
        .then(|| ANY_NAME.into())
}

/// Adds a data source that finds the objects called `names`, in any instance of the block. Returns its
/// address, and whether it has a `for_each` over the names.
fn data_source(
    converter: &mut Converter<'_, '_>,
    kind: &str,
    names: &Expr,
    scope: &Scope<'_>,
    is_single: bool,
) -> (String, bool) {
    let (body, own) = (&converter.block.body, scope.unrolled().operand(names));
    let mut heads = Vec::from_iter(converter.repeats.iter().rev().map(|repeat| repeat.head(true)));
    let varies = !heads.is_empty() || own != scope.operand(names);
    let given = |name| argument(body, name).map(|value| scope.operand(value));
    heads.extend(given("count").map(|count| format!("for count_index in range({count})")));
    heads.extend(given("for_each").map(|each| format!("for each_key, each_value in {each}")));
    let literal = constant_text(names).filter(|text| !text.is_empty());
    let is_keyed = literal.is_none() && (varies || !is_single);
    let provider = argument(body, "provider").map(|provider| provider.span.text().trim_matches('"'));
    let mut lines = Vec::from_iter(provider.map(|provider| format!("provider = {provider}")));
    if is_keyed {
        let all = heads.iter().fold(own, |inner, head| format!("[{head} : {inner}]"));
        lines.push(format!("for_each = toset(compact(flatten([{all}])))"));
    }
    if is_keyed && kind == GROUP {
        // Terraform's provider takes the id of a group as well.
        let is_id = "can(regex(\"^[0-9a-f-]{36}$\", each.key))";
        lines.push(format!("name = {is_id} ? null : each.key"));
        lines.push(format!("id = {is_id} ? each.key : null"));
    } else {
        lines.push(format!("name = {}", if is_keyed { "each.key".into() } else { scope.operand(names) }));
    }
    lines.extend((kind == IMAGE).then(|| "most_recent = true".into()));
    let wanted = literal.as_deref().unwrap_or(converter.name());
    let (name, is_new) = converter.draft.data_source(converter.module, kind, wanted, &lines, converter.names);
    let text = format!("data \"{kind}\" \"{name}\" {{\n{}\n}}", lines.join("\n"));
    converter.data_sources.extend(is_new.then_some(text));
    (address(Mode::Data, kind, &name), is_keyed)
}

/// An expression for the id of the object called `name`. It is null for an empty name, unless `is_single` says
/// that there is always a name.
fn id_of(
    converter: &mut Converter<'_, '_>,
    kind: &'static str,
    name: &Expr,
    scope: &Scope<'_>,
    is_single: bool,
) -> String {
    if scope.only_reads(name, kind, "name") || scope.only_reads(name, kind, "id") {
        return scope.swapping(kind, "name", "id").operand(name);
    }
    let (source, is_keyed) = data_source(converter, kind, name, scope, is_single);
    if kind == IMAGE {
        let server = (converter.module, converter.name().to_owned());
        converter.draft.image_data_sources.insert(server, (source.clone(), is_keyed));
    }
    match (is_keyed, is_single) {
        (false, _) => format!("{source}.id"),
        (true, true) => format!("{source}[{}].id", scope.operand(name)),
        (true, false) => format!("try({source}[{}].id, null)", scope.operand(name)),
    }
}

fn group_ids(converter: &mut Converter<'_, '_>, names: &Expr, scope: &Scope<'_>) -> String {
    let is_known = |name: &Expr| scope.only_reads(name, GROUP, "name") || scope.only_reads(name, GROUP, "id");
    match &bare(names).kind {
        _ if is_known(names) => scope.swapping(GROUP, "name", "id").value(names),
        ExprKind::Tuple(items)
            if items.iter().all(|item| is_known(item) || constant_text(item).is_some()) =>
        {
            format!("[{}]", items.iter().map(|item| id_of(converter, GROUP, item, scope, true)).join(", "))
        }
        _ => {
            let (source, all) = (data_source(converter, GROUP, names, scope, false).0, scope.operand(names));
            // With no groups at all, Terraform leaves those of the ports alone.
            format!("try(coalescelist([for name in compact(flatten([{all}])) : {source}[name].id]), null)")
        }
    }
}

/// Converts a `network` block. kplan takes a port, or else a network and an address.
fn interface(converter: &mut Converter<'_, '_>, block: &Block, scope: &Scope<'_>) -> Overrides {
    let [port, uuid, name, v4, v6] =
        ["port", "uuid", "name", "fixed_ip_v4", "fixed_ip_v6"].map(|name| argument(&block.body, name));
    let mut overrides = Overrides::new();
    let others = ["uuid", "name", "fixed_ip_v4", "fixed_ip_v6"];
    if port.is_some_and(|port| {
        !matches!(bare(port).kind, ExprKind::Conditional(_) | ExprKind::Null | ExprKind::String(_))
            && scope.only_reads(port, "openstack_port", "id")
    }) {
        for item in Item::all(&block.body) {
            let other = others.into_iter().find(|other| *other == item.name());
            overrides.extend(other.map(|other| (other, converter.unneeded(other, &item.span()))));
        }
        return overrides;
    }
    let unless_port = |value: String| match port {
        Some(port) => {
            simplified(&format!("({}) == null ? {value} : null", blank_as_null("", &scope.render(port))))
        }
        None => value,
    };
    let named = name.map(|name| id_of(converter, NETWORK, name, scope, uuid.is_none() && port.is_none()));
    let networks = Vec::from_iter(uuid.map(|uuid| scope.operand(uuid)).into_iter().chain(named));
    let addresses = Vec::from_iter([v4, v6].into_iter().flatten().map(|address| scope.operand(address)));
    for (new, old, values) in
        [("network_id", &others[..2], networks), ("ip_address", &others[2..], addresses)]
    {
        let mut old = old.iter().filter(|old| argument(&block.body, old).is_some());
        let has_choice = values.len() > 1 || (!values.is_empty() && port.is_some());
        if has_choice || (new == "network_id" && name.is_some()) {
            let text = format!("{new} = {}", unless_port(first_of(values)));
            overrides.extend(old.next().map(|first| (*first, text)));
            overrides.extend(old.map(|second| (*second, String::new())));
        }
    }
    overrides
}

/// An expression for the first of `values` that is not null or empty.
fn first_of(values: Vec<String>) -> String {
    match values.as_slice() {
        [only] => only.clone(),
        _ => format!("try(coalesce({}), null)", values.join(", ")),
    }
}

#[derive(Default)]
struct Disks {
    images: Vec<Element>,
    boot: Vec<Element>,
    data: Vec<Element>,
    comments: Vec<String>,
}

/// Converts the `block_device` blocks and the image, which is named either in one of them or on the server.
fn disks<'a>(converter: &mut Converter<'a, '_>, block: &'a Block, scope: &Scope<'a>) -> Overrides {
    let mut disks = Disks::default();
    let devices = Item::named(&block.body, "block_device");
    for item in &devices {
        match Nested::of(*item, scope) {
            Some(device) => disks.add(converter, &device),
            None => disks.comments.push(converter.unsupported("block_device", &item.span())),
        }
    }
    let [id, name] = ["image_id", "image_name"].map(|name| argument(&block.body, name));
    if devices.is_empty() && name.is_none() {
        return Overrides::new();
    }
    if !disks.images.iter().any(Element::is_certain) {
        let named = name.map(|name| id_of(converter, IMAGE, name, scope, id.is_none() && devices.is_empty()));
        let ids = Vec::from_iter(id.map(|id| scope.operand(id)).into_iter().chain(named));
        disks.images.extend((!ids.is_empty()).then(|| Element::plain(first_of(ids))));
    }
    let image = match disks.images.as_slice() {
        [] => None,
        [first, ..] if first.is_certain() => Some(first.value.clone()).filter(|image| image != "null"),
        [only] => Some(single(std::slice::from_ref(only))),
        all => Some(format!("try({}[0], null)", list(all))),
    };
    let mut lines = disks.comments;
    for (name, elements, as_value) in
        [("boot_volume", disks.boot, single as fn(&[Element]) -> String), ("data_volume", disks.data, list)]
    {
        match elements.iter().all(Element::is_certain) {
            true => lines.extend(elements.iter().map(|one| format!("{name} {}", one.value))),
            false => lines.push(format!("{name} = {}", as_value(&elements))),
        }
    }
    let mut overrides = Overrides::from([("image_id", String::new()), ("image_name", String::new())]);
    let image = image.map(|image| format!("image_id = {image}"));
    match [("image_id", id), ("image_name", name)].into_iter().find(|(_, given)| given.is_some()) {
        Some((given, _)) => drop(overrides.insert(given, image.unwrap_or_default())),
        None => drop(lines.splice(..0, image)),
    }
    overrides.insert("block_device", lines.join("\n\n"));
    overrides
}

impl Disks {
    fn add(&mut self, converter: &mut Converter<'_, '_>, device: &Nested<'_>) {
        const READ: [&str; 7] = [
            "source_type",
            "destination_type",
            "boot_index",
            "uuid",
            "volume_size",
            "volume_type",
            "delete_on_termination",
        ];
        let body = &device.content.body;
        let given = |name, default: &str| {
            argument(body, name).map_or(default.into(), |value| device.scope.operand(value))
        };
        let [source, destination, index] =
            [("source_type", "null"), ("destination_type", "\"local\""), ("boot_index", "0")]
                .map(|(name, default)| given(name, default));
        let is_boot = simplified(&format!("tonumber(coalesce({index}, 0)) == 0"));
        let is_volume = simplified(&format!("{destination} == \"volume\""));
        let is_from_image = source == "\"image\"";
        if source == "\"snapshot\""
            || (is_from_image && is_boot == "false")
            || (is_volume == "false" && !is_from_image)
        {
            return self.comments.push(converter.unsupported("block_device", &device.content.span));
        }
        let unless_given = |value: String| simplified(&format!("{source} == \"volume\" ? null : {value}"));
        let fields = [
            ("size", unless_given(given("volume_size", "null"))),
            ("volume_type", unless_given(given("volume_type", "null"))),
            ("volume_id", simplified(&format!("{source} == \"volume\" ? {} : null", given("uuid", "null")))),
            ("delete_on_termination", given("delete_on_termination", "false")),
        ];
        let is_comment = |line: &&str| line.starts_with('#') || line.starts_with("//");
        let comments = device.content.span.text().lines().map(str::trim).filter(is_comment);
        let set = fields.iter().filter(|(_, value)| value != "null" && !value.ends_with("? null : null"));
        let mut lines = Vec::from_iter(comments.map(String::from));
        lines.extend(set.map(|(name, value)| format!("{name} = {value}")));
        let others = Item::all(body).filter(|item| !READ.contains(&item.name()));
        let mut unsupported =
            |name: &str, span| converter.unsupported(&format!("block_device.{name}"), &span);
        lines.extend(others.map(|item| unsupported(item.name(), item.span())));
        let when = |conditions: &[&str], value: String| {
            let open = Vec::from_iter(conditions.iter().copied().filter(|condition| *condition != "true"));
            let condition = (!open.is_empty()).then(|| open.join(" && "));
            (!open.contains(&"false")).then(|| Element { condition, ..device.element(value) })
        };
        let (volume, is_data) =
            (format!("{{\n{}\n}}", lines.join("\n")), simplified(&format!("!({is_boot})")));
        let image = simplified(&format!("{source} == \"image\" ? {} : null", given("uuid", "null")));
        self.images.extend(when(&[&is_boot], image));
        self.boot.extend(when(&[&is_volume, &is_boot], volume.clone()));
        self.data.extend(when(&[&is_volume, &is_data], volume));
    }
}
