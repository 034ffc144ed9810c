//! An `Arc` that hides its contents from the trait solver, to keep compile times down.

use std::borrow::Borrow;
use std::ops::Deref;
use std::sync::Arc;

/// Like `Arc<T>`. For each `async_trait` method, the compiler proves anew that all it holds is `Send`,
/// which for an HTTP or SSH client means hundreds of types. Here that is proved once, in `new`.
pub struct Shared<T>(Arc<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default + Send + Sync + 'static> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}
