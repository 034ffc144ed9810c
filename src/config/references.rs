//! Reads expressions that are names and are not evaluated: addresses, attribute paths and provider names.

use std::sync::Arc;

use itertools::Itertools;

use super::block_reader::invalid;
use crate::graph::{InstanceKey, Selector};
use crate::lang::ast::{AccessorKind, Expr, ExprKind, Name};
use crate::lang::{Diagnostics, Path, PathStep};

/// A name in a dotted reference, with the indexes that follow it.
pub struct Segment<'a> {
    pub name: &'a Arc<str>,
    pub indexes: Vec<&'a Expr>,
}

/// `None` unless `expr` is names and indexes alone.
pub fn segments(expr: &Expr) -> Option<Vec<Segment<'_>>> {
    let (base, accessors) = match &expr.kind {
        ExprKind::Traversal(base, accessors) => (&**base, accessors.as_slice()),
        _ => (expr, [].as_slice()),
    };
    let ExprKind::Variable(name) = &base.kind else { return None };
    let mut found = vec![Segment { name, indexes: Vec::new() }];
    for accessor in accessors {
        match &accessor.kind {
            AccessorKind::Attribute(name) => found.push(Segment { name, indexes: Vec::new() }),
            AccessorKind::Index(index) => found.last_mut()?.indexes.push(index),
            AccessorKind::Splat(_) => return None,
        }
    }
    Some(found)
}

fn literal_key(index: &Expr) -> Option<InstanceKey> {
    match &index.kind {
        ExprKind::String(name) => Some(InstanceKey::Name(name.clone())),
        ExprKind::Number(number) => Some(InstanceKey::Index(number.to_i64()?.try_into().ok()?)),
        _ => None,
    }
}

/// The error for something that should have been a bare reference such as `example`.
pub(super) fn not_a_reference(expr: &Expr, what: &str, example: &str) -> Diagnostics {
    let hint = match &expr.kind {
        ExprKind::String(text) => format!("Leave out the quotes: `{text}`."),
        _ => format!("Write one such as `{example}`."),
    };
    invalid(&expr.span, format!("this is not {what}")).hint(hint).into()
}

pub(super) fn selector(expr: &Expr) -> Result<Selector, Diagnostics> {
    let keyed = |segment: &Segment<'_>| match segment.indexes.as_slice() {
        [] => Some((segment.name.clone(), InstanceKey::None)),
        [index] => Some((segment.name.clone(), literal_key(index)?)),
        _ => None,
    };
    segments(expr)
        .and_then(|segments| segments.iter().map(keyed).collect::<Option<Vec<_>>>())
        .and_then(|segments| Selector::from_segments(&segments))
        .ok_or_else(|| {
            not_a_reference(expr, "the address of a resource or module", "openstack_server.worker[0]")
        })
}

/// `None` if an index is not a literal.
pub(super) fn path(segments: &[Segment<'_>]) -> Option<Path> {
    let mut steps = Vec::new();
    for segment in segments {
        steps.push(PathStep::Key(segment.name.to_string()));
        for index in &segment.indexes {
            steps.push(match literal_key(index)? {
                InstanceKey::Index(index) => PathStep::Index(index),
                InstanceKey::Name(name) => PathStep::Key(name.to_string()),
                InstanceKey::None => return None,
            });
        }
    }
    Some(Path(steps))
}

/// `openstack` or `openstack.alias`.
pub(super) fn provider_name(expr: &Expr) -> Result<Name, Diagnostics> {
    let names = segments(expr).filter(|all| all.len() <= 2 && all.iter().all(|one| one.indexes.is_empty()));
    let names = names.ok_or_else(|| not_a_reference(expr, "the name of a provider", "openstack.east"))?;
    let text = names.iter().map(|segment| &**segment.name).join(".");
    Ok(Name { text: text.into(), span: expr.span.clone() })
}
