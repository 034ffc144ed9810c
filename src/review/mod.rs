//! Renders a [`Plan`](crate::plan::Plan) for people and programs to review. It decides nothing, and
//! knows a resource type only by its schema.

mod exposure;
pub mod json;
pub mod markdown;
mod origin;
pub mod picture;
pub mod text;
