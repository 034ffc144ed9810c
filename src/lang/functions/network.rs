//! Functions on IPv4 and IPv6 address ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bigdecimal::ToPrimitive;
use bigdecimal::num_bigint::BigInt;
use ipnet::IpNet;

use super::signature::{Arguments, CallError, CallResult, Function, Kind, function, invalid, strings, text};

const PREFIX: (&str, Kind) = ("prefix", Kind::String);

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("cidrcontains", &[PREFIX, ("address", Kind::String)], Kind::Bool,
        "Whether the range holds an address, or all of another range.", cidrcontains),
    function("cidrhost", &[PREFIX, ("number", Kind::Number)], Kind::String,
        "The address with this number in the range; a negative one counts from its end.", cidrhost),
    function("cidrnetmask", &[PREFIX], Kind::String, "The mask of an IPv4 range, such as `255.255.0.0`.",
        cidrnetmask),
    function("cidrsubnet", &[PREFIX, ("new_bits", Kind::Number), ("number", Kind::Number)], Kind::String,
        "The part with this number, of a range split by so many more bits.", cidrsubnet),
    function("cidrsubnets", &[PREFIX, ("new_bits", Kind::Number)], Kind::Strings,
        "Consecutive parts of the range, each with so many more bits.", cidrsubnets).at_least(1),
];

/// Zeros before a part of an IPv4 address are taken as decimal, as Terraform takes them.
fn parse_address(text: &str) -> Option<IpAddr> {
    let octets = text.split('.').map(parse_digits).collect::<Option<Vec<_>>>();
    octets.and_then(|octets| <[u8; 4]>::try_from(octets).ok()).map(IpAddr::from).or_else(|| text.parse().ok())
}

fn parse_digits(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn range(a: &Arguments<'_>, at: usize) -> CallResult<IpNet> {
    let parts = a.text(at).split_once('/');
    let range =
        parts.and_then(|(address, length)| IpNet::new(parse_address(address)?, parse_digits(length)?).ok());
    range.map(|range| range.trunc()).ok_or_else(|| invalid(at, "a range such as \"10.0.0.0/24\" is required"))
}

/// How many addresses a range of this family has with a prefix of `length` bits.
fn size(range: &IpNet, length: u8) -> BigInt {
    BigInt::from(1) << (range.max_prefix_len() - length)
}

/// The address that lies `offset` after the first of the range, if the range has it.
fn address(range: &IpNet, offset: &BigInt) -> Option<IpAddr> {
    let offset = offset.to_u128().filter(|_| *offset < size(range, range.prefix_len()))?;
    Some(match range.network() {
        IpAddr::V4(first) => Ipv4Addr::from(first.to_bits() | offset as u32).into(),
        IpAddr::V6(first) => Ipv6Addr::from(first.to_bits() | offset).into(),
    })
}

fn whole(a: &Arguments<'_>, at: usize) -> CallResult<BigInt> {
    a.number(at)?.to_bigint().ok_or_else(|| invalid(at, "a whole number is required"))
}

/// The length of the prefix with the bits that argument `at` adds.
fn extended(a: &Arguments<'_>, at: usize, range: &IpNet) -> CallResult<u8> {
    let room = range.max_prefix_len() - range.prefix_len();
    let added = u8::try_from(a.count(at)?).ok().filter(|added| *added <= room);
    let added = added.ok_or_else(|| invalid(at, format!("{range} has room for only {room} more bits")))?;
    Ok(range.prefix_len() + added)
}

fn out_of_range(at: usize, range: &IpNet, count: &BigInt, things: &str) -> CallError {
    invalid(at, format!("{range} has {count} {things}, counted from 0"))
}

fn cidrcontains(a: &Arguments<'_>) -> CallResult {
    let outer = range(a, 0)?;
    let inner = parse_address(a.text(1)).map_or_else(|| range(a, 1), |address| Ok(address.into()))?;
    if inner.max_prefix_len() != outer.max_prefix_len() {
        return Err(invalid(1, "IPv4 and IPv6 cannot be compared"));
    }
    Ok(outer.contains(&inner).into())
}

fn cidrhost(a: &Arguments<'_>) -> CallResult {
    let (range, number) = (range(a, 0)?, whole(a, 1)?);
    let count = size(&range, range.prefix_len());
    let offset = if number < BigInt::ZERO { number + &count } else { number };
    text(address(&range, &offset).ok_or_else(|| out_of_range(1, &range, &count, "addresses"))?.to_string())
}

fn cidrnetmask(a: &Arguments<'_>) -> CallResult {
    match range(a, 0)? {
        IpNet::V4(range) => text(range.netmask().to_string()),
        IpNet::V6(_) => Err(invalid(0, "an IPv6 range has no netmask")),
    }
}

fn cidrsubnet(a: &Arguments<'_>) -> CallResult {
    let range = range(a, 0)?;
    let length = extended(a, 1, &range)?;
    let first = address(&range, &(whole(a, 2)? * size(&range, length)));
    let count = BigInt::from(1) << (length - range.prefix_len());
    text(format!("{}/{length}", first.ok_or_else(|| out_of_range(2, &range, &count, "such parts"))?))
}

fn cidrsubnets(a: &Arguments<'_>) -> CallResult {
    let range = range(a, 0)?;
    let mut used = BigInt::ZERO;
    let parts = (1..a.len()).map(|at| {
        let length = extended(a, at, &range)?;
        if length == range.prefix_len() {
            return Err(invalid(at, "a part needs at least one more bit"));
        }
        let size = size(&range, length);
        let start = (&used + &size - 1) / &size * &size;
        let first =
            address(&range, &start).ok_or_else(|| invalid(at, "the range has no room left for this part"))?;
        used = start + size;
        Ok(format!("{first}/{length}"))
    });
    Ok(strings(parts.collect::<CallResult<Vec<_>>>()?))
}
