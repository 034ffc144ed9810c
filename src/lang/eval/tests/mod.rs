//! Tests of the evaluator, and the scope that they share.

mod cases;
mod files;
mod limits;
mod marks;
mod random;

use std::collections::BTreeMap;

use super::*;
use crate::lang::{SourceFile, parse_expression};

/// Variables and files in memory.
#[derive(Default)]
struct TestScope {
    variables: BTreeMap<String, Value>,
    files: BTreeMap<&'static str, Vec<u8>>,
}

impl TestScope {
    fn with(mut self, name: &str, value: Value) -> Self {
        self.variables.insert(name.into(), value);
        self
    }

    fn with_file(mut self, path: &'static str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path, bytes.into());
        self
    }

    fn eval(&self, text: &str) -> Result<Value, Diagnostics> {
        evaluate(&parse(text)?, self)
    }

    #[track_caller]
    fn value(&self, text: &str) -> Value {
        self.eval(text).unwrap_or_else(|errors| panic!("{text}\n{errors}"))
    }

    #[track_caller]
    fn error(&self, text: &str) -> String {
        full_text(&self.eval(text).map(|value| value.describe()).expect_err(text))
    }
}

fn parse(text: &str) -> Result<Expr, Diagnostics> {
    parse_expression(&SourceFile::new("test.kp", text))
}

/// All the words of the errors, their labels included.
fn full_text(errors: &Diagnostics) -> String {
    let labels = errors.0.iter().flat_map(|error| &error.labels);
    labels.fold(errors.to_string(), |text, (_, label)| text + label + "\n")
}

impl Scope for TestScope {
    fn resolve(&self, reference: &Reference<'_>) -> Result<Resolved, Diagnostics> {
        match self.variables.get(reference.root) {
            Some(value) => Ok(Resolved { value: value.clone(), steps_taken: 0 }),
            None => NoScope.resolve(reference),
        }
    }

    fn files(&self) -> &dyn Files {
        self
    }
}

impl Files for TestScope {
    fn read(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        Ok(self.files.get(path).map(|bytes| bytes[..].into()))
    }

    fn list(&self, folder: &str, depth: usize) -> Result<Vec<String>, String> {
        let prefix = if folder == "." { String::new() } else { format!("{folder}/") };
        let inside = self.files.keys().filter_map(|path| path.strip_prefix(&prefix));
        Ok(inside.filter(|path| path.matches('/').count() <= depth).map(String::from).collect())
    }

    fn home(&self) -> Result<String, String> {
        Ok("/home/user".into())
    }
}
