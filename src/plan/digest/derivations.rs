//! Fingerprints how the values that a plan does not know will be computed, so that the digest changes when
//! an expression does.
//!
//! The config is evaluated once more, with a term for each attribute that only an apply will tell. Every
//! unknown argument is then a term, which records what it is made of. To compare the rest of a plan with its
//! review, the attributes that have become known since are made terms again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::fingerprint;
use crate::graph::Mode;
use crate::lang::{Code, Diagnostic, Diagnostics, Marks, Path, PathStep, Recipe, Sort, Span, Type, Value};
use crate::plan::walk::{Purpose, Visit};
use crate::plan::{Action, Change, Plan};
use crate::providers::{Attribute, Nesting, Shape};

/// Fingerprints by the name of an attribute or an output.
type Fingerprints = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
pub struct Derivations {
    /// The paths in each instance that were not known at the review.
    unknown: BTreeMap<String, Vec<Path>>,
    /// Of the arguments that rest on those, by address.
    arguments: BTreeMap<String, Fingerprints>,
    /// Of the known arguments in which the provider has something to fill in. The planned values do not
    /// show whether the config has since taken that choice from it.
    incomplete: BTreeMap<String, Fingerprints>,
    outputs: Fingerprints,
    #[serde(skip)]
    pub(super) rests_on_secret: bool,
}

/// The arguments that an instance states, each with its name and source.
fn arguments_of(visit: &Visit<'_>) -> Vec<(&'static str, Value, Span)> {
    let argument = |attribute: &Attribute| {
        let value = stated(attribute, visit.given.field(attribute.name))?;
        Some((attribute.name, value, visit.instance.span(&attribute.name.into()).clone()))
    };
    visit.instance.resource.schema.block.attributes.iter().filter_map(argument).collect()
}

/// An argument without its logins and nulls, and with a set in one order.
fn stated(attribute: &Attribute, given: &Value) -> Option<Value> {
    if attribute.login || given.is_null() {
        return None;
    }
    let element = |value: &Value| match &attribute.shape {
        Shape::Block(_, block) if value.as_entries().is_some() => {
            let entry = |one: &Attribute| Some((one.name, stated(one, value.field(one.name))?));
            Value::object(block.attributes.iter().filter_map(entry)).marked(&value.marks)
        }
        _ => value.clone(),
    };
    let value =
        match given.as_items().filter(|_| !matches!(attribute.shape, Shape::Block(Nesting::Single, _))) {
            Some(items) => {
                let mut items = Vec::from_iter(items.iter().map(element));
                if matches!(attribute.ty(), Type::Set(_)) {
                    items.sort();
                }
                Value::tuple(items).marked(&given.marks)
            }
            None => element(given),
        };
    Some(if attribute.sensitive { value.marked(&Marks::SENSITIVE) } else { value })
}

/// The paths of the unknowns in `value`. A set that holds one counts as a whole, since its elements have no
/// positions yet.
fn unknown_paths(value: &Value, path: Path) -> Vec<Path> {
    match value.as_entries() {
        _ if value.is_wholly_known() => Vec::new(),
        _ if value.is_unknown() || value.is_set() => vec![path],
        Some(entries) => {
            entries.iter().flat_map(|(key, entry)| unknown_paths(entry, path.key(key))).collect()
        }
        None => {
            value.children().enumerate().flat_map(|(at, item)| unknown_paths(item, path.index(at))).collect()
        }
    }
}

/// `value`, with a term at each of `paths`. Nothing of the term depends on what is there now.
fn with_terms(value: &Value, ty: &Type, paths: &[&[PathStep]], name: &str) -> Value {
    if paths.is_empty() {
        return value.clone();
    }
    if paths.iter().any(|path| path.is_empty()) {
        return Recipe::new(Sort::Attribute, name, []).term(ty.clone());
    }
    value.map_children(|at, child| {
        let inside = Vec::from_iter(paths.iter().filter(|path| at == path[0]).map(|path| &path[1..]));
        let Some(first) = paths.iter().find(|path| at == path[0]) else { return child.clone() };
        with_terms(child, ty.child(at.key()), &inside, &format!("{name}/{}", Path(first[..1].to_vec())))
    })
}

/// The attributes of an instance that hold an unknown.
fn attributes_with_unknowns<'a>(
    unknown: &'a BTreeMap<String, Vec<Path>>,
    address: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    unknown.get(address).into_iter().flatten().filter_map(|path| match path.0.first()? {
        PathStep::Key(name) => Some(name.as_str()),
        PathStep::Index(_) => None,
    })
}

fn fingerprint_of(value: &Value) -> Option<String> {
    let term = value.is_definite().then(|| Recipe::new(Sort::Expression, "", [value]).term(Type::Any))?;
    term.as_term().map(fingerprint)
}

fn unreviewable(what: String) -> Diagnostic {
    Code::UnknownValue.error(format!("{what} cannot be held to a review"))
        .detail("It may be read from a file whose name is not known until apply, or from a template that reads files and whose variables are not.")
        .hint("Name the file with values that are known when planning, or first apply what the name comes from, with `--target`.")
}

impl Derivations {
    /// Fails if an apply could read a file that the plan has not.
    pub fn of(plan: &Plan) -> Result<Self, Diagnostics> {
        let paths = plan.changes.iter().filter_map(|change| {
            let paths = unknown_paths(change.after.as_ref()?, Path::default());
            (!paths.is_empty()).then(|| (change.address().to_string(), paths))
        });
        let (derivations, errors) = Self::given(plan, paths.collect(), |change| change.action.applies());
        errors.or(derivations)
    }

    fn given(
        plan: &Plan,
        unknown: BTreeMap<String, Vec<Path>>,
        is_covered: fn(&Change) -> bool,
    ) -> (Self, Diagnostics) {
        let (mut derivations, mut errors) = (Self::default(), Diagnostics::default());
        if unknown.is_empty() {
            return (derivations, errors);
        }
        // The changes that have a config come first.
        let configured = (0..).map_while(|at| plan.instance(at).map(|_| &plan.changes[at]));
        let planned: HashMap<_, _> = configured
            .clone()
            .filter_map(|change| Some((change.address(), change.after.as_ref()?)))
            .collect();
        let given = RefCell::new(HashMap::new());
        let replay = |visit: &Visit<'_>| {
            let (address, ty) = (&visit.instance.address, visit.instance.resource.schema.block.ty());
            given.borrow_mut().insert(address.clone(), arguments_of(visit));
            // `--target` has left out an instance that has no value, and nothing in the plan needs it.
            let Some(planned) = planned.get(address) else { return Ok(Value::unknown(ty.clone())) };
            let name = address.to_string();
            let paths = Vec::from_iter(unknown.get(&name).into_iter().flatten().map(|path| &path.0[..]));
            Ok(with_terms(planned, ty, &paths, &name))
        };
        let evaluation = plan.evaluation.anew(Purpose::Digest);
        let walk = evaluation.walk(&replay);
        walk.everything();
        let outputs = walk.outputs();
        let given = given.into_inner();
        let mut rests_on_secret = evaluation.audit.met_secret.get();
        for change in configured {
            let address = change.address().to_string();
            let Some(arguments) = given.get(change.address()) else {
                if is_covered(change) {
                    errors.append(evaluation.take_errors());
                    let headline = format!("cannot tell how the values of {address} are computed");
                    errors.push(Code::UnknownValue.error(headline));
                }
                continue;
            };
            let has_unknowns =
                |name: &str| attributes_with_unknowns(&unknown, &address).any(|open| open == name);
            for (name, value, span) in arguments {
                let fingerprints = if !value.is_wholly_known() && is_covered(change) {
                    rests_on_secret |= value.holds_known_secret();
                    &mut derivations.arguments
                } else if has_unknowns(name) {
                    &mut derivations.incomplete
                } else {
                    continue;
                };
                if let Some(fingerprint) = fingerprint_of(value) {
                    fingerprints.entry(address.clone()).or_default().insert((*name).to_owned(), fingerprint);
                } else if is_covered(change) {
                    errors.push(unreviewable(format!("`{name}` of {address}")).at(span));
                }
            }
        }
        let changing = BTreeSet::from_iter(plan.outputs.iter().map(|output| &output.name));
        for (name, value) in
            outputs.iter().filter(|(name, value)| changing.contains(name) && !value.is_wholly_known())
        {
            rests_on_secret |= value.holds_known_secret();
            match fingerprint_of(value) {
                Some(fingerprint) => _ = derivations.outputs.insert(name.to_string(), fingerprint),
                None => errors.push(unreviewable(format!("the output `{name}`"))),
            }
        }
        (Self { unknown, rests_on_secret, ..derivations }, errors)
    }

    /// What a digest covers, if there is anything. The unknown paths are left out, since logins are among
    /// them.
    pub(super) fn content(&self) -> Option<serde_json::Value> {
        (!self.arguments.is_empty() || !self.outputs.is_empty())
            .then(|| serde_json::json!([self.arguments, self.outputs]))
    }

    fn argument(&self, address: &str, name: &str) -> Option<&String> {
        [&self.arguments, &self.incomplete].into_iter().find_map(|all| all.get(address)?.get(name))
    }

    /// What `plan` computes in another way than was reviewed, each in a few words.
    pub(super) fn departures(&self, plan: &Plan) -> Vec<String> {
        // A data source that waited at the review may have been read by now.
        let is_covered = |change: &Change| change.action.applies() || change.address().mode == Mode::Data;
        let (now, _) = Self::given(plan, self.unknown.clone(), is_covered);
        let arguments = plan.changes.iter().filter(|change| is_covered(change)).filter_map(|change| {
            let address = change.address().to_string();
            let computed =
                self.arguments.get(&address).into_iter().flat_map(|all| all.keys().map(String::as_str));
            let mut names = computed.chain(attributes_with_unknowns(&self.unknown, &address));
            let name = names.find(|name| self.argument(&address, name) != now.argument(&address, name))?;
            let action = if change.action == Action::Nothing { Action::Read } else { change.action };
            Some(format!("{} {address}: this `{name}` was not reviewed", action.name()))
        });
        let outputs = plan.outputs.iter().map(|output| &*output.name).filter(|name| {
            self.outputs.get(*name).is_some_and(|reviewed| now.outputs.get(*name) != Some(reviewed))
        });
        arguments.chain(outputs.map(|name| format!("output {name}: this value was not reviewed"))).collect()
    }
}
