//! Exact decimal numbers.

mod rounding;

use std::fmt;
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

/// The most digits on either side of the decimal point.
const MAX_DIGITS: i64 = 1_000;

/// A fraction with more significant digits than this is taken for the rounded result of a division.
const EXACT_DIGITS: u64 = 148;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Number(BigDecimal);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArithmeticError {
    #[error("a number may have at most {MAX_DIGITS} digits")]
    TooManyDigits,
    #[error("a number cannot be divided by zero")]
    DivisionByZero,
}

type Computed = Result<Number, ArithmeticError>;

impl Number {
    /// Keeps no zeros at the end of a fraction, so a positive scale means "not whole".
    pub(crate) fn new(decimal: BigDecimal) -> Computed {
        let decimal = match decimal.fractional_digit_count() {
            0 => decimal,
            _ => decimal.normalized(),
        };
        let scale = decimal.fractional_digit_count();
        let small = scale == 0 && decimal.as_bigint_and_scale().0.bits() <= 64;
        if !small && (scale > MAX_DIGITS || (decimal.digits() as i64).saturating_sub(scale) > MAX_DIGITS) {
            return Err(ArithmeticError::TooManyDigits);
        }
        Ok(Self(if scale < 0 { decimal.with_scale(0) } else { decimal }))
    }

    pub(crate) fn decimal(&self) -> &BigDecimal {
        &self.0
    }

    pub fn is_whole(&self) -> bool {
        self.0.fractional_digit_count() <= 0
    }

    pub fn is_negative(&self) -> bool {
        self.0.is_negative()
    }

    pub fn to_i64(&self) -> Option<i64> {
        self.is_whole().then(|| self.0.to_i64()).flatten()
    }

    pub fn to_bigint(&self) -> Option<BigInt> {
        self.is_whole().then(|| self.0.as_bigint_and_scale().0.into_owned())
    }

    /// The nearest float; infinite when the number is beyond them all.
    pub fn to_f64(&self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// The value that `format` rounds: the binary float that Terraform would hold, so that 2.675 rounds to
    /// two decimals as it does there.
    pub(super) fn for_rounding(&self) -> BigDecimal {
        if self.is_whole() { self.0.clone() } else { rounding::binary(&self.0) }
    }

    /// About as many bytes as the number takes to write.
    pub(super) fn size(&self) -> u64 {
        let (digits, scale) = self.0.as_bigint_and_scale();
        (digits.bits() / 3).max(scale.unsigned_abs())
    }

    pub fn negated(&self) -> Number {
        Self(-&self.0)
    }

    pub fn abs(&self) -> Number {
        Self(self.0.abs())
    }

    pub fn floor(&self) -> Number {
        Self(self.0.with_scale_round(0, RoundingMode::Floor))
    }

    pub fn ceil(&self) -> Number {
        Self(self.0.with_scale_round(0, RoundingMode::Ceiling))
    }

    pub fn plus(&self, other: &Number) -> Computed {
        self.combine(other, |a, b| a + b)
    }

    pub fn minus(&self, other: &Number) -> Computed {
        self.combine(other, |a, b| a - b)
    }

    pub fn times(&self, other: &Number) -> Computed {
        self.combine(other, |a, b| a * b)
    }

    pub fn divided_by(&self, other: &Number) -> Computed {
        if other.0.is_zero() {
            return Err(ArithmeticError::DivisionByZero);
        }
        let exact = rounding::exact_quotient(&self.0, &other.0).map(Self::new).transpose()?;
        match exact {
            Some(exact) if ![self, other, &exact].into_iter().any(Number::is_rounded) => Ok(exact),
            _ => Self::new(rounding::quotient(&rounding::binary(&self.0), &rounding::binary(&other.0))),
        }
    }

    /// Has the sign of `self`. As in HCL, the remainder by zero is the number itself.
    pub fn remainder(&self, other: &Number) -> Computed {
        if other.0.is_zero() {
            Ok(self.clone())
        } else if self.is_rounded() || other.is_rounded() {
            self.minus(&other.times(&Self(self.divided_by(other)?.0.with_scale(0)))?)
        } else {
            Self::new(&self.0 % &other.0)
        }
    }

    fn combine(&self, other: &Number, operation: fn(&BigDecimal, &BigDecimal) -> BigDecimal) -> Computed {
        if self.is_rounded() || other.is_rounded() {
            let result = operation(&rounding::binary(&self.0), &rounding::binary(&other.0));
            return Self::new(rounding::quotient(&result, &BigDecimal::from(1)));
        }
        Self::new(operation(&self.0, &other.0))
    }

    fn is_rounded(&self) -> bool {
        !self.is_whole() && self.0.digits() > EXACT_DIGITS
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
        let too_large = || ArithmeticError::TooManyDigits.to_string();
        let malformed = || "this is not a decimal number".to_owned();
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = |text: &'_ str| text.strip_prefix(['+', '-']).unwrap_or(text).to_owned();

        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = unsigned(whole) + fraction;
        if !digits(&all_digits) || !digits(&unsigned(exponent)) {
            return Err(malformed());
        }
        if all_digits.len() as i64 > 2 * MAX_DIGITS {
            return Err(too_large());
        }
        let exponent: i32 = exponent.parse().map_err(|_| too_large())?;
        let magnitude: BigInt = all_digits.parse().map_err(|_| malformed())?;
        let signed = if whole.starts_with('-') { -magnitude } else { magnitude };
        Self::new(BigDecimal::new(signed, fraction.len() as i64 - i64::from(exponent)))
            .map_err(|_| too_large())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(f)
    }
}
