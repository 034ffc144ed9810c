//! Any bytes either parse or give an error, and what parses has a stable layout.

#![no_main]

use kplan::lang::{self, Diagnostics, SourceFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = lang::decode("fuzz.kp", bytes) else { return };
    assert_spans(&lang::parse_file(&file).further_errors);
    check(lang::parse_expression(&file));
    check(lang::parse_template(&file));
    if let Some(formatted) = check(lang::format(&file)) {
        assert_eq!(lang::format(&SourceFile::new("formatted.kp", &formatted)), Ok(formatted));
    }
});

/// A failure must have an error.
fn check<T>(result: Result<T, Diagnostics>) -> Option<T> {
    let mut errors = Diagnostics::default();
    let parsed = errors.keep(result);
    assert_eq!(parsed.is_none(), errors.has_errors());
    assert_spans(&errors);
    parsed
}

/// Each error must mark whole characters of the file.
fn assert_spans(errors: &Diagnostics) {
    for error in &errors.0 {
        assert!(error.span().is_some(), "{error}");
        assert!(error.labels.iter().all(|(span, _)| span.file.text.get(span.range()).is_some()), "{error}");
    }
}
