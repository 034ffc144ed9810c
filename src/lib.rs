//! A plan/apply engine for Kubernetes on OpenStack. `ARCHITECTURE.md` maps the modules.

pub mod apply;
pub mod cli;
mod config;
pub mod forge;
pub mod graph;
pub mod lang;
mod migrate;
mod net;
pub mod plan;
pub mod providers;
mod review;
pub mod sandbox;
mod stack;
pub mod state;
