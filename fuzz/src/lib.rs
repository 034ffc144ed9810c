//! kplan's language module alone, which builds in a fraction of the time that all of kplan takes.

#[path = "../../src/lang/mod.rs"]
pub mod lang;
