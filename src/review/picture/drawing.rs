//! A drawing as boxes and arrows, independent of the syntax that it is written in.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::Action;

#[derive(Default)]
pub(super) struct Drawing {
    pub boxes: Vec<Item>,
    /// With their labels.
    pub arrows: BTreeMap<(usize, usize, Line), BTreeSet<String>>,
}

#[derive(Default)]
pub(super) struct Item {
    pub shape: Shape,
    /// The box that it is in, which is an earlier one.
    pub parent: Option<usize>,
    pub title: String,
    pub lines: Vec<String>,
    /// What happens to each of the objects that it stands for.
    pub actions: Vec<Action>,
    /// Something that belongs to them changes, such as a port or a rule.
    pub touched: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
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
pub(super) struct Color {
    pub action: Action,
    pub fill: &'static str,
    pub stroke: &'static str,
}

pub(super) const COLORS: [Color; 4] = [
    Color { action: Action::Create, fill: "#dafbe1", stroke: "#1a7f37" },
    Color { action: Action::Update, fill: "#fff8c5", stroke: "#9a6700" },
    Color { action: Action::Replace, fill: "#ffd8b5", stroke: "#bc4c00" },
    Color { action: Action::Delete, fill: "#ffcecb", stroke: "#cf222e" },
];

impl Drawing {
    pub fn add(&mut self, shape: Shape, parent: Option<usize>, title: impl Into<String>) -> usize {
        self.boxes.push(Item { shape, parent, title: title.into(), ..Item::default() });
        self.boxes.len() - 1
    }

    pub fn join(&mut self, from: usize, to: usize, line: Line, label: Option<String>) {
        self.arrows.entry((from, to, line)).or_default().extend(label);
    }

    /// At most about `limit` boxes: first those that change, each with the boxes around it.
    pub fn most_relevant(&self, limit: usize) -> BTreeSet<usize> {
        let mut order: Vec<_> = (0..self.boxes.len()).collect();
        order.sort_by_key(|&at| match self.boxes[at].color().map(|color| color.action) {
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
    /// The colour of its most disruptive change. A pool that only grows counts as updated, and not as new.
    pub fn color(&self) -> Option<&'static Color> {
        let worst = COLORS.iter().map(|color| color.action).rfind(|action| self.actions.contains(action));
        let action = match worst {
            Some(Action::Create) if self.actions.iter().any(|&action| action != Action::Create) => {
                Action::Update
            }
            None if self.touched => Action::Update,
            worst => worst?,
        };
        COLORS.iter().find(|color| color.action == action)
    }

    /// Its changes in words, for those who cannot tell the colours apart.
    pub fn outcome(&self) -> Option<String> {
        let phrase =
            |color: &Color| match self.actions.iter().filter(|&&action| action == color.action).count() {
                0 => None,
                _ if self.actions.len() == 1 => Some(format!("to {}", color.action.name())),
                count => Some(format!("{count} to {}", color.action.name())),
            };
        let phrases: Vec<_> = COLORS.iter().filter_map(phrase).collect();
        if phrases.is_empty() { self.touched.then(|| "changes".to_owned()) } else { Some(phrases.join(", ")) }
    }
}
