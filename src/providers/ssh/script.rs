//! Shell scripts and their variables, as they travel on a command's stdin.

use std::time::Duration;

use crate::lang::{Marks, Value};
use crate::providers::canonical::is_alphanumeric_or;
use crate::providers::{Error, Result, Secrets};

/// The first output of every script. It tells a script that failed from one that never ran, and
/// its output from whatever the user's shell prints as it starts.
pub(super) const STARTED: &str = "--- kplan ---\n";

/// Runs `script` in `shell` for `seconds` at most. `timeout` gives it a process group, and sends that
/// SIGTERM. It does not wait for children that ignore this, hence the last kill.
const LIMITED: &str = r#"timeout -k 9 9 true 2>/dev/null || { printf %s "$script" | "$shell" -c 'eval "$(cat)"'; exit; }
printf %s "$script" | timeout -k 2 "$seconds" "$shell" -c 'eval "$(cat)"' &
wait $! 2>/dev/null
status=$?
[ $status != 124 ] || { sleep 2; kill -s KILL -- -$! 2>/dev/null; }
exit $status"#;

#[derive(Clone)]
pub struct Script {
    pub(super) step: String,
    text: String,
    bash: bool,
    variables: Vec<(String, String)>,
    secrets: Vec<Value>,
}

impl Script {
    /// For POSIX `sh`, with no option set. `step` completes "cannot …", as in "install containerd".
    pub fn new(step: &str, text: &str) -> Self {
        Self { step: step.into(), text: text.into(), bash: false, variables: Vec::new(), secrets: Vec::new() }
    }

    /// For bash, with `set -euo pipefail`.
    pub fn bash(step: &str, text: &str) -> Self {
        Self { bash: true, ..Self::new(step, text) }
    }

    /// Sets a shell variable, which is not exported.
    #[must_use]
    pub fn var(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sets a shell variable whose value is hidden in errors.
    #[must_use]
    pub fn secret(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.secrets.push(Value::from(value.as_ref()).marked(&Marks::SENSITIVE));
        self.var(name, value)
    }

    /// The command line, which is the same for every script. With `cat`, since a shell would read
    /// its own stdin a byte at a time.
    pub(super) fn command(&self, sudo: bool) -> String {
        format!(r#"{}{} -c 'eval "$(cat)"'"#, if sudo { "sudo -n " } else { "" }, self.shell())
    }

    fn shell(&self) -> &'static str {
        if self.bash { "bash" } else { "sh" }
    }

    /// One compound command, so that nothing runs if the connection breaks half way.
    pub(super) fn input(&self, limit: Option<Duration>) -> Result<String> {
        let error = |what: String| Error::new(format!("cannot {}: {what}", self.step));
        let quote = |what: &str, text: &str| match shlex::try_quote(text) {
            Ok(quoted) => Ok(quoted.into_owned()),
            Err(_) => Err(error(format!("{what} holds a NUL character"))),
        };
        let mut input = format!("{{\nprintf %s '{STARTED}'\n");
        for (name, value) in &self.variables {
            if !is_variable_name(name) {
                return Err(error(format!("`{name}` is not a name for a shell variable")));
            }
            input += &format!("{name}={}\n", quote(name, value)?);
        }
        if self.bash {
            input += "set -euo pipefail\n";
        }
        input += &format!("eval {}\n}} </dev/null\n", quote("the script", &self.text)?);
        let Some(limit) = limit else { return Ok(input) };
        // Rounded up, since to `timeout` zero means no limit.
        let (seconds, shell, script) =
            (limit.as_secs_f64() + 0.01, self.shell(), quote("the script", &input)?);
        Ok(format!("{{\nseconds={seconds:.2} shell={shell} script={script}\n{LIMITED}\n}} </dev/null\n"))
    }

    pub(super) fn hide_secrets(&self, text: &str) -> String {
        Secrets::of(&self.secrets).hide(text)
    }
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && is_alphanumeric_or("_", name)
}
