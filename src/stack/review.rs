//! Holds an apply to the plan that was reviewed.
