//! Snapshots of a cluster's data.
