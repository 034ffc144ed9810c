//! The plan in Terraform's JSON format.
