//! What the folder changes against a git revision.
