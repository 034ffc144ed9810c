//! The integration tests, in one binary so that they are linked once.

mod commands;
mod credential;
mod diagnostics;
mod docs;
mod guards;
mod harness;
mod http;
mod image;
mod kubernetes;
mod lifecycle;
mod limits;
mod local;
mod modules;
mod neutron;
mod octavia;
mod refactoring;
mod sandbox;
mod saved_files;
mod saved_plans;
mod secrets;
mod session;
mod ssh;
mod state;
mod support;
mod tls;
mod variables;
