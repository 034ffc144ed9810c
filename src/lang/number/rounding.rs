//! Rounds quotients that have no finite decimal form. As in Terraform, they are rounded to 512 bits and
//! written with the fewest digits that identify that float, so `1 / 3 * 3` is 1.

use bigdecimal::num_bigint::{BigInt, BigUint};
use bigdecimal::{BigDecimal, One, Pow, Zero};

const PRECISION: i64 = 512;

/// `a / b` if it has a finite decimal form. `b` is not zero.
pub fn exact_quotient(a: &BigDecimal, b: &BigDecimal) -> Option<BigDecimal> {
    let ((a, a_scale), (b, b_scale)) = (a.as_bigint_and_scale(), b.as_bigint_and_scale());
    // The divisor has fewer factors of 2 or 5 than it has bits.
    let extra = if (&*a % &*b).is_zero() { 0 } else { b.bits() };
    let widened = &*a * BigInt::from(10).pow(extra);
    (&widened % &*b).is_zero().then(|| BigDecimal::new(widened / &*b, a_scale - b_scale + extra as i64))
}

/// The exact value of the 512-bit float nearest to `number`.
pub fn binary(number: &BigDecimal) -> BigDecimal {
    if number.is_zero() {
        return number.clone();
    }
    let (mantissa, exponent) = nearest_float(number, &BigDecimal::one());
    let (digits, scale) = decimal(mantissa, exponent);
    BigDecimal::new(BigInt::from_biguint(number.sign(), digits), scale)
}

/// `a / b`, rounded. `b` is not zero.
pub fn quotient(a: &BigDecimal, b: &BigDecimal) -> BigDecimal {
    if a.is_zero() {
        return a.clone();
    }
    let (mantissa, exponent) = nearest_float(a, b);
    let (digits, scale) = shortest(&mantissa, exponent);
    BigDecimal::new(BigInt::from_biguint(a.sign() * b.sign(), digits), scale)
}

/// The magnitude of `a / b` as a mantissa of `PRECISION` bits and a power of two; ties go to even.
fn nearest_float(a: &BigDecimal, b: &BigDecimal) -> (BigUint, i64) {
    let ((a, a_scale), (b, b_scale)) = (a.as_bigint_and_scale(), b.as_bigint_and_scale());
    let numerator = a.magnitude() * power_of_ten(b_scale - a_scale);
    let denominator = b.magnitude() * power_of_ten(a_scale - b_scale);
    let mut exponent = numerator.bits() as i64 - denominator.bits() as i64 - PRECISION;
    loop {
        let (above, below) = (&numerator << (-exponent).max(0), &denominator << exponent.max(0));
        let mantissa = &above / &below;
        if mantissa.bits() as i64 <= PRECISION {
            let twice_the_rest = (above % &below) << 1u8;
            let up = twice_the_rest > below || (twice_the_rest == below && mantissa.bit(0));
            return (mantissa + u8::from(up), exponent);
        }
        exponent += 1;
    }
}

/// The digits and scale of the shortest decimal within half a unit of the float.
fn shortest(mantissa: &BigUint, exponent: i64) -> (BigUint, i64) {
    let doubled = mantissa << 1u8;
    let (lower, _) = decimal(&doubled - 1u8, exponent - 1);
    let (upper, _) = decimal(&doubled + 1u8, exponent - 1);
    let (exact, scale) = decimal(doubled, exponent - 1);
    let (low, high) = (lower.to_string(), upper.to_string());
    let shared = low.bytes().zip(high.bytes()).take_while(|(a, b)| a == b).count();
    let dropped = high.len().saturating_sub(shared + 1) as i64;
    let unit = power_of_ten(dropped);
    let down = &exact / &unit;
    let (down_fits, up_fits) = (&down * &unit > lower, (&down + 1u8) * &unit < upper);
    let nearer_up = (exact % &unit) << 1u8 >= unit;
    (down + u8::from(up_fits && (nearer_up || !down_fits)), scale - dropped)
}

/// The digits and scale of `mantissa * 2^exponent`.
fn decimal(mantissa: BigUint, exponent: i64) -> (BigUint, i64) {
    match u64::try_from(exponent) {
        Ok(exponent) => (mantissa << exponent, 0),
        Err(_) => (mantissa * BigUint::from(5u8).pow(exponent.unsigned_abs()), -exponent),
    }
}

/// 1 for a negative exponent.
fn power_of_ten(exponent: i64) -> BigUint {
    BigUint::from(10u8).pow(exponent.max(0).unsigned_abs())
}
