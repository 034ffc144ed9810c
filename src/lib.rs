//! A plan/apply engine for Kubernetes on OpenStack.

pub mod sandbox;
