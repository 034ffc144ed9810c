//! `kplan diff`.
