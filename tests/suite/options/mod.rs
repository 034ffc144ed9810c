//! The settings of clusters that few users need.
