//! Type unification: the type that several values can share, and which types convert to which.

use super::Type;

/// The most general of `types`, to which all the others convert.
pub fn unify(types: &[Type]) -> Option<Type> {
    unify_all(types.iter().collect())
}

fn unify_all(mut types: Vec<&Type>) -> Option<Type> {
    types.dedup();
    let first = *types.first()?;
    if types.len() == 1 {
        return Some(first.clone());
    }
    let only = |kind: fn(&Type) -> bool| {
        types.iter().any(|ty| kind(ty)) && types.iter().all(|ty| kind(ty) || **ty == Type::Any)
    };
    let some = |kind: fn(&Type) -> bool| types.iter().any(|ty| kind(ty));
    let collection: fn(Type) -> Type = if only(|ty| matches!(ty, Type::Map(_) | Type::Object(_))) {
        Type::map
    } else if only(|ty| matches!(ty, Type::List(_) | Type::Tuple(_))) {
        Type::list
    } else if only(|ty| matches!(ty, Type::Set(_))) {
        Type::set
    } else if some(|ty| matches!(ty, Type::Object(_))) && some(|ty| matches!(ty, Type::Tuple(_))) {
        return None;
    } else {
        return most_general(types);
    };

    let (collections, structures): (Vec<&Type>, Vec<&Type>) =
        types.iter().filter(|ty| ***ty != Type::Any).partition(|ty| ty.element().is_some());
    let mixed = !collections.is_empty() && !structures.is_empty();
    if some(|ty| *ty == Type::Any) {
        return if mixed { most_general(types) } else { Some(Type::Any) };
    }
    let accepts_all = |target: &Type| types.iter().all(|ty| is_convertible(ty, target));
    let merged = |types: &[&Type]| unify_all(types.iter().flat_map(|ty| ty.children()).collect());
    if mixed {
        let elements = collections.iter().filter_map(|ty| ty.element().cloned());
        let element =
            merged(&structures).and_then(|element| unify(&elements.chain([element]).collect::<Vec<_>>()));
        return element.map(collection).filter(accepts_all).or_else(|| most_general(types.clone()));
    }
    if collections.is_empty() && types.iter().all(|ty| same_shape(ty, first)) {
        let memberwise = unify_members(first, &types)?;
        if accepts_all(&memberwise) {
            return Some(memberwise);
        }
    }
    merged(&types).map(collection).filter(accepts_all)
}

fn same_shape(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Tuple(a), Type::Tuple(b)) => a.len() == b.len(),
        (Type::Object(a), Type::Object(b)) => a.keys().eq(b.keys()),
        _ => false,
    }
}

/// For tuples or objects that all have the shape of `shape`.
fn unify_members(shape: &Type, types: &[&Type]) -> Option<Type> {
    let rows: Vec<_> = types.iter().map(|ty| ty.children()).collect();
    let columns = (0..shape.children().len()).map(|at| unify_all(rows.iter().map(|row| row[at]).collect()));
    let members = columns.collect::<Option<Vec<_>>>()?;
    Some(match shape {
        Type::Object(attributes) => Type::object(attributes.keys().cloned().zip(members)),
        _ => Type::Tuple(members.into()),
    })
}

fn most_general(types: Vec<&Type>) -> Option<Type> {
    let mut candidates = types.clone();
    candidates.sort_by_cached_key(|ty| preference(ty));
    candidates.dedup();
    candidates.into_iter().find(|target| types.iter().all(|ty| is_convertible(ty, target))).cloned()
}

/// Lower is tried first.
fn preference(ty: &Type) -> Vec<u8> {
    let rank = |ty: &Type| match ty {
        Type::String | Type::List(_) | Type::Map(_) => 0,
        Type::Bool | Type::Number | Type::Tuple(_) | Type::Object(_) => 1,
        Type::Set(_) => 2,
        Type::Any => 3,
    };
    std::iter::successors(Some(ty), |ty| ty.element()).map(rank).collect()
}

/// Whether some value of type `from` converts to `to`.
pub(super) fn is_convertible(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Any, _) | (_, Type::Any) => true,
        (Type::Bool | Type::Number, Type::String) | (Type::String, Type::Bool | Type::Number) => true,
        (Type::List(from) | Type::Set(from), Type::List(to) | Type::Set(to))
        | (Type::Map(from), Type::Map(to)) => is_convertible(from, to),
        (Type::Tuple(_), Type::List(element) | Type::Set(element))
        | (Type::Object(_), Type::Map(element)) => {
            let members = from.children();
            match **element {
                Type::Any if members.is_empty() => true,
                // A map may have a bare null beside collections.
                Type::Any if matches!(from, Type::Object(_)) => unify_all(members).is_some(),
                Type::Any => common_element(members).is_some(),
                _ => members.iter().all(|member| is_convertible(member, element)),
            }
        }
        (Type::Tuple(from), Type::Tuple(to)) => {
            from.len() == to.len() && from.iter().zip(to.iter()).all(|(from, to)| is_convertible(from, to))
        }
        (Type::Object(from), Type::Object(to)) => {
            to.iter().all(|(name, to)| from.get(name).is_some_and(|from| is_convertible(from, to)))
        }
        (Type::Map(from), Type::Object(to)) => to.values().all(|to| is_convertible(from, to)),
        _ => from == to,
    }
}

/// Like [`unify`], but the result is `any` only if all members are.
pub(super) fn common_element(members: Vec<&Type>) -> Option<Type> {
    let untyped = members.iter().all(|ty| **ty == Type::Any);
    unify_all(members).filter(|ty| untyped || *ty != Type::Any)
}
