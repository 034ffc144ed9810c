//! Type conversion, by Terraform's rules.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::describe::{counted, quote_short};
use super::unify::{common_element, is_convertible, unify};
use super::{Data, MappingKind, Number, Path, PathStep, SequenceKind, Type, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct ConvertError {
    /// Where in the value the conversion failed. It stops at a sensitive value.
    pub path: Path,
    /// As in "a number is required, not a list".
    pub message: String,
}

impl ConvertError {
    fn new(message: impl Into<String>) -> Self {
        Self { path: Path::default(), message: message.into() }
    }

    pub(super) fn under(mut self, step: PathStep) -> Self {
        self.path.0.insert(0, step);
        self
    }
}

impl fmt::Display for ConvertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.0.is_empty() {
            true => f.write_str(&self.message),
            false => write!(f, "at `{}`, {}", self.path, self.message),
        }
    }
}

impl std::error::Error for ConvertError {}

type Converted = Result<Value, ConvertError>;

/// Marks stay where they are, except that a set takes over those of its elements.
pub fn convert(value: &Value, ty: &Type) -> Converted {
    if conforms(value, ty) {
        return Ok(value.clone());
    }
    match convert_data(value, ty) {
        Ok(converted) => {
            Ok(converted.with_keys_of(std::slice::from_ref(value)).marked(&value.marks).standing_for(value))
        }
        Err(_) if value.marks.sensitive => {
            Err(ConvertError::new(format!("{} is required, and this sensitive value is not one", wanted(ty))))
        }
        Err(error) => Err(error),
    }
}

/// Whether `value` has the type already.
fn conforms(value: &Value, ty: &Type) -> bool {
    let fits = |actual: &Type, wanted: &Type| *wanted == Type::Any || actual == wanted;
    match (&value.data, ty) {
        (_, Type::Any)
        | (Data::Bool(_), Type::Bool)
        | (Data::Number(_), Type::Number)
        | (Data::String(_), Type::String) => true,
        (Data::Null(actual), _) => actual == ty,
        (Data::Unknown(unknown), _) => unknown.ty == *ty,
        (Data::Sequence(sequence), _) => match (&sequence.kind, ty) {
            (SequenceKind::List(actual), Type::List(wanted))
            | (SequenceKind::Set(actual), Type::Set(wanted)) => fits(actual, wanted),
            _ => false,
        },
        (Data::Mapping(mapping), _) => match (&mapping.kind, ty) {
            (MappingKind::Map(actual), Type::Map(wanted)) => fits(actual, wanted),
            (MappingKind::Object, Type::Object(attributes)) => {
                mapping.entries().len() == attributes.len()
                    && std::iter::zip(mapping.entries(), &**attributes)
                        .all(|((key, value), (name, ty))| key == name && conforms(value, ty))
            }
            _ => false,
        },
        _ => false,
    }
}

fn convert_data(value: &Value, ty: &Type) -> Converted {
    let mismatch = |found: &str| ConvertError::new(format!("{} is required, not {found}", ty.noun()));
    let check_type = |from: &Type| match is_convertible(from, ty) {
        true => Ok(filled_in(ty, from)),
        false if from.noun() == ty.noun() => {
            Err(ConvertError::new(format!("`{ty}` is required, not `{from}`")))
        }
        false => Err(mismatch(from.noun())),
    };
    match (&value.data, ty) {
        (Data::Null(from), _) => check_type(from).map(Value::null),
        (Data::Unknown(unknown), _) => check_type(&unknown.ty).map(|ty| match &unknown.symbol {
            Some(symbol) if ty == unknown.ty => Value::symbol(ty, symbol.clone()),
            _ => Value::unknown(ty),
        }),
        (Data::Bool(flag), Type::String) => Ok(flag.to_string().into()),
        (Data::Number(number), Type::String) => Ok(number.to_string().into()),
        (Data::String(text), Type::Number) => {
            text.parse::<Number>().map(Value::from).map_err(|_| mismatch(&quote_short(text)))
        }
        (Data::String(text), Type::Bool) => match &**text {
            "true" | "1" => Ok(true.into()),
            "false" | "0" => Ok(false.into()),
            _ => Err(ConvertError::new(format!("`true` or `false` is required, not {}", quote_short(text)))),
        },
        (Data::Sequence(sequence), Type::List(element) | Type::Set(element)) => {
            if sequence.kind != SequenceKind::Tuple {
                check_type(&value.ty())?;
            }
            let Some((element, items)) = elements(value, element)? else {
                return Ok(Value::unknown(ty.clone()).marked(&value.deep_marks()));
            };
            Ok(match ty {
                Type::Set(_) => Value::set(element, items),
                _ if value.has_unknown_shape() => Value::unknown(Type::list(element)),
                _ => Value::list(element, items),
            })
        }
        (Data::Sequence(sequence), Type::Tuple(types)) if sequence.kind == SequenceKind::Tuple => {
            if sequence.items().len() != types.len() {
                let (wanted, found) = (counted(types.len(), "element"), sequence.items().len());
                return Err(ConvertError::new(format!("a list of {wanted} is required, not of {found}")));
            }
            Ok(Value::tuple(convert_children(value, value.children().zip(types.iter()))?))
        }
        (Data::Mapping(mapping), Type::Map(element)) => {
            if mapping.kind != MappingKind::Object {
                check_type(&value.ty())?;
            }
            let Some((element, values)) = elements(value, element)? else {
                return Ok(Value::unknown(ty.clone()).marked(&value.deep_marks()));
            };
            Ok(Value::map(element, mapping.entries().iter().map(|(key, _)| key.clone()).zip(values)))
        }
        (Data::Mapping(_), Type::Object(attributes)) => to_object(value, attributes),
        _ => Err(mismatch(value.noun())),
    }
}

/// The children of `collection` in one type, or `None` while an unknown keeps that type open.
fn elements(collection: &Value, wanted: &Type) -> Result<Option<(Type, Vec<Value>)>, ConvertError> {
    let items = convert_children(collection, collection.children().map(|child| (child, wanted)))?;
    if items.is_empty() {
        let own = collection.outer_type();
        return Ok(Some((filled_in(wanted, own.element().unwrap_or(&Type::Any)), items)));
    }
    if !wanted.is_open() {
        return Ok(Some((wanted.clone(), items)));
    }
    let types_of = |items: &[Value]| items.iter().map(Value::ty).collect::<Vec<_>>();
    let types = types_of(&items);
    let mut common = common_element(types.iter().collect());
    if collection.as_entries().is_some() && common.is_none() {
        // A map, unlike a list, may have a bare null beside collections that are of one type already.
        let mut typed = items.iter().zip(&types).filter(|(item, ty)| !item.is_null() || **ty != Type::Any);
        common = typed
            .next()
            .map(|(_, ty)| ty.clone())
            .filter(|first| *first != Type::Any && typed.all(|(_, ty)| ty == first));
    }
    // Empty collections learn their element type from the others only in a second round.
    for _ in 0..2 {
        let Some(ty) = common else { break };
        let items = convert_children(collection, items.iter().map(|item| (item, &ty)))?;
        let settled = types_of(&items);
        if !ty.is_open() || settled.iter().all(|ty| *ty == settled[0]) {
            return Ok(Some((settled[0].clone(), items)));
        }
        common = common_element(settled.iter().collect()).filter(|_| !collection.holds_untyped_unknown());
    }
    if collection.holds_untyped_unknown() {
        return Ok(None);
    }
    Err(ConvertError::new("all elements must have the same type"))
}

/// Converts one value for each child of `collection`. An error gets that child's key or index in its path.
fn convert_children<'a>(
    collection: &Value,
    children: impl Iterator<Item = (&'a Value, &'a Type)>,
) -> Result<Vec<Value>, ConvertError> {
    let step_to = |at: usize| match collection.as_entries().and_then(|entries| entries.get(at)) {
        Some((key, _)) => PathStep::Key(key.to_string()),
        None => PathStep::Index(at),
    };
    children
        .enumerate()
        .map(|(at, (child, ty))| convert(child, ty).map_err(|e| e.under(step_to(at))))
        .collect()
}

fn to_object(value: &Value, attributes: &BTreeMap<Arc<str>, Type>) -> Converted {
    let missing = |name: &str| ConvertError::new(format!("the attribute `{name}` is required"));
    let entries = attributes.iter().map(|(name, ty)| {
        let attribute = value.get(name).ok_or_else(|| missing(name))?;
        Ok((name.clone(), convert(attribute, ty).map_err(|e| e.under(PathStep::Key(name.to_string())))?))
    });
    Ok(Value::object(entries.collect::<Result<Vec<_>, _>>()?))
}

/// `wanted`, with each `any` replaced by the corresponding part of `from`.
fn filled_in(wanted: &Type, from: &Type) -> Type {
    if *from == Type::Any || !wanted.is_open() {
        return wanted.clone();
    }
    let element = |wanted: &Type| {
        let members: Vec<_> = from.children().into_iter().cloned().collect();
        filled_in(wanted, &unify(&members).unwrap_or(Type::Any))
    };
    match (wanted, from) {
        (Type::Any, _) => from.clone(),
        (Type::List(wanted), _) => Type::list(element(wanted)),
        (Type::Set(wanted), _) => Type::set(element(wanted)),
        (Type::Map(wanted), _) => Type::map(element(wanted)),
        (Type::Tuple(wanted), Type::Tuple(from)) => Type::Tuple(
            wanted.iter().zip(from.iter()).map(|(wanted, from)| filled_in(wanted, from)).collect(),
        ),
        (Type::Object(wanted), _) => Type::object(wanted.iter().map(|(name, wanted)| {
            let own = if let Type::Object(from) = from { from.get(name) } else { from.element() };
            (name.clone(), filled_in(wanted, own.unwrap_or(&Type::Any)))
        })),
        _ => wanted.clone(),
    }
}

/// Describes a type without its attribute names, which may come from a sensitive value.
fn wanted(ty: &Type) -> String {
    match ty.element() {
        Some(element @ (Type::Bool | Type::Number | Type::String)) => format!("{} of {element}s", ty.noun()),
        _ if ty.children().is_empty() => ty.noun().into(),
        _ => format!("{} of the declared type", ty.noun()),
    }
}
