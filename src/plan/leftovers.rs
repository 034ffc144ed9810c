//! What deleted clusters leave in the cloud, as objects to delete.
