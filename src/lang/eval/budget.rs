//! Limits on the time and memory of one evaluation. All are far above any real use.

use std::cell::Cell;

use crate::lang::value::VALUE_SIZE;
use crate::lang::{ArithmeticError, Value};

const MIB: u64 = 1 << 20;
const MAX_SIZE: u64 = 256 * MIB;
pub const MAX_TEXT: u64 = 64 * MIB;
pub const MAX_DEPTH: u32 = 200;
pub const MAX_STEPS: u64 = 30_000_000;
pub const MAX_TEMPLATE_DEPTH: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("a value may take at most {} MiB", MAX_SIZE / MIB)]
    Size,
    #[error("a string may take at most {} MiB", MAX_TEXT / MIB)]
    Text,
    #[error("a value may be nested at most {MAX_DEPTH} levels deep")]
    Depth,
    #[error("{}", ArithmeticError::TooManyDigits)]
    Digits,
    #[error("an expression may take at most {} million steps", MAX_STEPS / 1_000_000)]
    Steps,
    #[error("templates may call templates at most {MAX_TEMPLATE_DEPTH} levels deep")]
    TemplateDepth,
}

/// The steps left for one expression, including the templates that it renders. `None` once they are used up.
pub struct Budget(Cell<Option<u64>>);

impl Budget {
    pub fn new(steps: u64) -> Self {
        Self(Cell::new(Some(steps)))
    }

    /// Once it has failed, it always does.
    pub fn spend(&self, steps: u64) -> Result<(), Limit> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(steps)));
        self.0.get().map(drop).ok_or(Limit::Steps)
    }

    /// Spends the steps for building or reading this many bytes.
    pub fn spend_on(&self, size: u64) -> Result<(), Limit> {
        self.spend(size / VALUE_SIZE)
    }

    /// Spends the steps for a quick pass over this many bytes, such as a comparison.
    pub fn spend_on_scan(&self, size: u64) -> Result<(), Limit> {
        self.spend_on(size / 8)
    }
}

/// Adds up the size of a collection while it is being built, and fails once that is over the limit.
#[derive(Default)]
pub struct SizeCounter(u64);

impl SizeCounter {
    pub fn add(&mut self, value: &Value) -> Result<(), Limit> {
        self.add_size(value.size())
    }

    pub fn add_values(&mut self, count: u64) -> Result<(), Limit> {
        self.add_size(count.saturating_mul(VALUE_SIZE))
    }

    pub fn add_size(&mut self, size: u64) -> Result<(), Limit> {
        self.0 = self.0.saturating_add(size);
        if self.0 > MAX_SIZE { Err(Limit::Size) } else { Ok(()) }
    }
}

/// Call this before making a string of `length` bytes.
pub fn check_text(length: usize) -> Result<(), Limit> {
    if length as u64 > MAX_TEXT { Err(Limit::Text) } else { Ok(()) }
}

pub fn check_value(value: &Value) -> Result<(), Limit> {
    if value.depth() > MAX_DEPTH {
        return Err(Limit::Depth);
    }
    check_text(value.as_str().map_or(0, str::len))?;
    SizeCounter::default().add(value)
}
