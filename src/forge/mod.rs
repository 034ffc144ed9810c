//! Comments on pull requests, on GitHub and GitLab.
