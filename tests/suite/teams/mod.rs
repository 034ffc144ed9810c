//! Shared state, its locks, encryption and history.
