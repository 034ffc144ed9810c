//! `kplan graph`.
