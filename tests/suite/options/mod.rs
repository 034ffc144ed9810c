//! The settings of clusters that few users need. Only the tests in `clusters` run Kubernetes.

mod add_ons;
mod clusters;
mod servers;
