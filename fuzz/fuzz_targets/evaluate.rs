//! Any expression gives a value or an error, in bounded time and memory.

#![no_main]

use std::sync::Arc;

use kplan::lang::{self, Diagnostics, Files, Marks, NoScope, Reference, Resolved, Scope, Type, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(expr) = lang::decode("fuzz.kp", bytes).and_then(|file| lang::parse_expression(&file)) else {
        return;
    };
    match lang::evaluate(&expr, &Samples(bytes.into())) {
        Ok(value) => drop((value.ty(), value.to_json_text())),
        Err(errors) => assert!(errors.has_errors()),
    }
});

/// Values that no literal can write, each under one letter. Every file holds the fuzzer's input.
struct Samples(Arc<[u8]>);

impl Scope for Samples {
    fn resolve(&self, reference: &Reference<'_>) -> Result<Resolved, Diagnostics> {
        let secret = || Value::from("secret").marked(&Marks::SENSITIVE);
        let pending = || Value::unknown(Type::String);
        let value = match reference.root {
            "u" => Value::unknown(Type::Any),
            "b" => Value::unknown(Type::Bool),
            "i" => Value::unknown(Type::Number),
            "t" => pending(),
            "n" => Value::null(Type::String),
            "s" => secret(),
            "l" => Value::list(Type::String, ["a".into(), pending(), secret()]),
            "e" => Value::set(Type::String, ["a".into(), pending()]),
            "m" => Value::map(Type::String, [("a", pending()), ("b", secret())]),
            _ => return NoScope.resolve(reference),
        };
        Ok(Resolved { value, steps_taken: 0 })
    }

    fn files(&self) -> &dyn Files {
        self
    }
}

impl Files for Samples {
    fn read(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        Ok((!path.is_empty()).then(|| self.0.clone()))
    }

    fn list(&self, _: &str, _: usize) -> Result<Vec<String>, String> {
        Ok(vec!["a.txt".into(), "b/c.yaml".into()])
    }

    fn home(&self) -> Result<String, String> {
        Ok("/home/user".into())
    }
}
