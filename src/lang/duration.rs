//! Parses and prints durations, as in a `timeouts` block.

use std::time::Duration;

/// A century, which keeps every deadline far from overflow.
const LONGEST_SECONDS: f64 = 3_155_760_000.0;

/// Reads `90s`, `1.5h`, `1h30m` or `90d`.
pub fn parse(mut text: &str) -> Option<Duration> {
    let mut seconds = 0.0;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let (_, factor) = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)]
            .into_iter()
            .find(|(name, _)| *name == unit)?;
        seconds += number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * factor;
        text = rest;
    }
    (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(LONGEST_SECONDS)))
}

/// As in `0.4s`, `12s` and `3m05s`.
pub fn show(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_sums_of_units() {
        assert_eq!(parse("1h30m"), Some(Duration::from_secs(5400)));
        assert_eq!(parse("1.5s"), Some(Duration::from_millis(1500)));
        assert_eq!(parse("30d12h"), Some(Duration::from_secs(732 * 3600)));
        for text in ["", "10", "m", "0s", "-5m", "5 min", "1e9s", "é5s"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
