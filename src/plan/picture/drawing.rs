//! Boxes and arrows, before they have a syntax.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::Action;

#[derive(Default)]
pub(super) struct Drawing {
    pub boxes: Vec<Item>,
    /// With their labels.
    pub arrows: BTreeMap<(usize, usize, Line), BTreeSet<String>>,
}

pub(super) struct Item {
    pub form: Form,
    /// The box that it is in, which is an earlier one.
    pub parent: Option<usize>,
    pub title: String,
    pub lines: Vec<String>,
    /// What happens to each of the objects that it stands for.
    pub actions: Vec<Action>,
    /// Something that belongs to them changes, such as a port or a rule.
    pub touched: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Outside,
    Network,
    Subnet,
    Cluster,
    Router,
    Balancer,
    Address,
    Servers,
    Volumes,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Line {
    Traffic,
    Attachment,
}

/// How a kind of change is shown.
pub(super) struct Paint {
    pub action: Action,
    pub fill: &'static str,
    pub stroke: &'static str,
}

pub(super) const PAINTS: [Paint; 4] = [
    Paint { action: Action::Create, fill: "#dafbe1", stroke: "#1a7f37" },
    Paint { action: Action::Update, fill: "#fff8c5", stroke: "#9a6700" },
    Paint { action: Action::Replace, fill: "#ffd8b5", stroke: "#bc4c00" },
    Paint { action: Action::Delete, fill: "#ffcecb", stroke: "#cf222e" },
];

impl Drawing {
    pub fn add(&mut self, form: Form, parent: Option<usize>, title: impl Into<String>) -> usize {
        let title = title.into();
        self.boxes.push(Item { form, parent, title, lines: Vec::new(), actions: Vec::new(), touched: false });
        self.boxes.len() - 1
    }

    pub fn join(&mut self, from: usize, to: usize, line: Line, label: Option<String>) {
        self.arrows.entry((from, to, line)).or_default().extend(label);
    }

    /// At most about `limit` boxes: first those that change, each with the boxes around it.
    pub fn most_telling(&self, limit: usize) -> BTreeSet<usize> {
        let mut order: Vec<_> = (0..self.boxes.len()).collect();
        order.sort_by_key(|&at| match self.boxes[at].paint().map(|paint| paint.action) {
            Some(Action::Delete | Action::Replace) => 0,
            Some(_) => 1,
            None => 2,
        });
        let mut kept = BTreeSet::new();
        for at in order {
            if kept.len() < limit {
                kept.extend(std::iter::successors(Some(at), |&at| self.boxes[at].parent));
            }
        }
        kept
    }
}

impl Item {
    /// That of its gravest change. A pool that only grows is not new, but updated.
    pub fn paint(&self) -> Option<&'static Paint> {
        let gravest = PAINTS.iter().rfind(|paint| self.actions.contains(&paint.action));
        match gravest {
            Some(paint) if paint.action != Action::Create => gravest,
            Some(_) if self.actions.iter().all(|&action| action == Action::Create) => gravest,
            _ => PAINTS
                .iter()
                .find(|paint| paint.action == Action::Update && (self.touched || gravest.is_some())),
        }
    }

    /// Its changes in words, for those who cannot tell the colours apart.
    pub fn fate(&self) -> Option<String> {
        let phrase =
            |paint: &Paint| match self.actions.iter().filter(|&&action| action == paint.action).count() {
                0 => None,
                _ if self.actions.len() == 1 => Some(format!("to {}", paint.action.name())),
                count => Some(format!("{count} to {}", paint.action.name())),
            };
        let phrases: Vec<_> = PAINTS.iter().filter_map(phrase).collect();
        if phrases.is_empty() { self.touched.then(|| "changes".to_owned()) } else { Some(phrases.join(", ")) }
    }
}
