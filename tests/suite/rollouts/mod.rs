//! Changes that are made a few at a time.
