//! Exact decimal numbers.

use std::fmt;
use std::str::FromStr;

use bigdecimal::{BigDecimal, ToPrimitive};

/// The most digits on either side of the decimal point.
const MAX_DIGITS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Number(BigDecimal);

impl Number {
    pub fn to_i64(&self) -> Option<i64> {
        self.0.is_integer().then(|| self.0.to_i64()).flatten()
    }
}

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(number.into())
    }
}

/// The error is a reason in plain words that does not repeat the text.
impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let too_large = || format!("a number may have at most {MAX_DIGITS} digits");
        if text.len() > 2 * MAX_DIGITS {
            return Err(too_large());
        }
        let number = BigDecimal::from_str(text).map_err(|_| "this is not a decimal number")?;
        if number.fractional_digit_count().unsigned_abs() > MAX_DIGITS as u64 {
            return Err(too_large());
        }
        Ok(Self(number))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.normalized().to_plain_string())
    }
}
