//! What a review shows of one change: its values, without secrets or what says nothing, and the remarks on it.

use itertools::Itertools;

use super::Detail;
use super::diff::{Pair, pairs};
use crate::lang::{Path, Value};
use crate::plan::{Action, Change, Explanation, Plan, Reason, Source, is_result_of, without_login};
use crate::providers::{Attribute, Block, Nesting, Presence, Shape};

pub(super) struct Shown<'a> {
    pub change: &'a Change,
    pub position: usize,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub reasons: Vec<Reason>,
}

/// Each change that a reviewer sees, by address.
pub(super) fn all<'a>(plan: &'a Plan, explanation: &Explanation<'_>, detail: Detail) -> Vec<Shown<'a>> {
    let shown = plan.changes.iter().enumerate().filter(|(_, change)| change.is_shown());
    let of = |(position, change): (usize, &'a Change)| {
        let block = &change.schema.block;
        let [mut before, mut after] = [&change.before, &change.after]
            .map(|side| side.as_ref().map(|value| without_login(block, value)));
        let sketches = explanation.sketches(position);
        after = after.map(|value| {
            let sketch =
                |name: Option<&str>| sketches.iter().find(|(attribute, _)| Some(attribute.name) == name);
            value.map_children(|at, own| sketch(at.key()).map_or(own, |(_, sketch)| sketch).clone())
        });
        if matches!(change.action, Action::Forget | Action::Nothing) {
            after.clone_from(&before);
        }
        // What is secret on one side of a change is not shown on the other.
        let secrets = Vec::from_iter(before.iter().chain(&after).flat_map(Value::sensitive_paths));
        let mut sides = [before.take(), after.take()].map(|side| Some(side?.with_sensitive_paths(&secrets)));
        if detail == Detail::Short {
            let filter = Filter { explanation, position, change, address: change.address().to_string() };
            sides = [0, 1].map(|side| {
                Some(filter.object(block, sides[side].as_ref()?, sides[1 - side].as_ref(), &Path::default()))
            });
        }
        let [before, after] = sides;
        Shown { change, position, before, after, reasons: explanation.reasons(position) }
    };
    shown.sorted_by_key(|(_, change)| &change.key).map(of).collect()
}

/// Blanks what a short review leaves out.
struct Filter<'a> {
    explanation: &'a Explanation<'a>,
    position: usize,
    change: &'a Change,
    address: String,
}

impl Filter<'_> {
    /// `other` is the same object on the other side of the change.
    fn object(&self, block: &Block, value: &Value, other: Option<&Value>, path: &Path) -> Value {
        let other = other.filter(|other| !other.is_null());
        value.map_children(|at, own| {
            let Some(attribute) = at.key().and_then(|name| block.attribute(name)) else { return own.clone() };
            let (path, theirs) = (path.key(attribute.name), other.map(|other| other.field(attribute.name)));
            match &attribute.shape {
                _ if self.says_nothing(attribute, own, theirs, &path) => Value::null(own.ty()),
                Shape::Value(_) => own.clone(),
                Shape::Block(Nesting::Single, inner) => self.object(inner, own, theirs, &path),
                Shape::Block(nesting, inner) => own.map_children(|at, element| {
                    let theirs =
                        theirs.and_then(|theirs| theirs.child(at)).filter(|_| *nesting == Nesting::List);
                    self.object(inner, element, theirs, &path.index(at.index().unwrap_or_default()))
                }),
            }
        })
    }

    fn says_nothing(&self, attribute: &Attribute, own: &Value, theirs: Option<&Value>, path: &Path) -> bool {
        let outermost = || Path(path.0[..1].to_vec()).to_string();
        let is_result =
            [Some(own), theirs].into_iter().flatten().any(|value| is_result_of(&self.address, value));
        let is_computed = matches!(attribute.presence, Presence::Computed);
        let is_chosen = match self.change.action {
            Action::Delete => is_computed && *path != "id".into(),
            // What a look-up or an old object gives was not set either, but is worth a look.
            _ if is_computed || self.change.inherited.iter().any(|(own, _)| own == path) => false,
            _ if self.change.looked_up.as_ref().is_some_and(|answer| !answer.at(&path.0).is_null()) => false,
            Action::Create | Action::Read => self.explanation.is_unset(self.position, path),
            _ => false,
        };
        let is_default = attribute.is_default(own)
            && theirs.is_none()
            && !self.explanation.is_written(self.position, &outermost(), own);
        // What an update changes must show, unless a remark stands for it.
        (attribute.internal && (attribute.digest_of.is_some() || theirs.is_none()))
            || ((is_result || is_chosen || is_default) && !self.change.forced_by.contains(path))
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str() == Some("") || (value.depth() > 0 && value.children().next().is_none())
}

impl Shown<'_> {
    /// The attributes to list, with `name` first. Those that do not change only identify the object.
    pub fn attributes(&self, detail: Detail) -> Vec<Pair<'_>> {
        let mut pairs = pairs(self.before.as_ref(), self.after.as_ref());
        pairs.retain(|(name, old, new)| {
            let is_stated = [old, new].into_iter().flatten().any(|value| !is_blank(value));
            match old.zip(*new) {
                Some((old, new)) if old == new => is_stated && (detail == Detail::Full || *name == "name"),
                Some(_) => is_stated || self.change.action == Action::Update,
                None => is_stated,
            }
        });
        pairs.sort_by_key(|(name, ..)| *name != "name");
        pairs
    }

    /// Its `name`, unless that is not known or secret.
    pub fn name(&self) -> Option<&str> {
        let mut names = self.after.iter().chain(&self.before).map(|value| value.field("name"));
        names.find_map(|name| name.as_str().filter(|text| !text.is_empty() && !name.marks.sensitive))
    }

    /// One list for each kind of remark.
    pub fn remarks(&self, plan: &Plan) -> Vec<Vec<String>> {
        let (change, history) = (self.change, &self.change.history);
        let imported = history.imported.iter().filter(|_| !change.schema.state_only);
        let drifted = (change.action == Action::Update && !history.drifted.is_empty())
            .then(|| history.drifted.join(", "));
        let source = |Reason { attribute, source }: &Reason| {
            let own = attribute.map(|attribute| format!("`{}` ", attribute.name)).unwrap_or_default();
            let is_digest = attribute.is_some_and(|attribute| attribute.digest_of.is_some());
            Some(match source {
                Source::Line(line) if attribute.is_none() => format!("see {line}"),
                Source::Line(line) => format!("{own}comes from {line}"),
                Source::Pin => format!("{own}comes from kplan.lock"),
                Source::Follows(at, Some(theirs)) if is_digest => {
                    format!("takes the new `{theirs}` of {}", plan.changes[*at].key)
                }
                Source::Unknown if is_digest => "takes the settings that its cluster has now".to_owned(),
                Source::Unknown if !self.attributes(Detail::Short).iter().any(|(_, old, new)| old != new) => {
                    format!("gets a new `{}`", attribute.as_ref()?.name)
                }
                _ => return None,
            })
        };
        vec![
            history.moved_from.iter().map(|old| format!("moved from {old}")).collect(),
            imported.map(|id| format!("imported from {id}")).collect(),
            change.causes.iter().map(|cause| format!("because {cause}")).collect(),
            self.reasons.iter().filter_map(source).unique().collect(),
            drifted.iter().map(|names| format!("changed outside kplan: {names}")).collect(),
            change.inherited.iter().map(|(path, _)| format!("takes its `{path}` from the old one")).collect(),
            change.cascades.iter().map(|one| format!("also deletes {}", one.what)).collect(),
        ]
    }
}
