//! What reviewers and pipelines get: Markdown, JSON, digests and comments.
