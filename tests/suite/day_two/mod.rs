//! Live clusters that are replaced, upgraded, renewed and repaired.
