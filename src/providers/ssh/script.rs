//! Shell scripts and their variables, as they travel on a command's stdin.

use crate::lang::{Marks, Value};
use crate::providers::Secrets;
use crate::providers::{Error, Result};

/// The first output of every script. It tells a script that failed from one that never ran, and
/// its output from whatever the user's shell prints as it starts.
pub(super) const STARTED: &str = "--- kplan ---\n";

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
        let shell = if self.bash { "bash" } else { "sh" };
        format!(r#"{}{shell} -c 'eval "$(cat)"'"#, if sudo { "sudo -n " } else { "" })
    }

    /// One compound command, so that nothing runs if the connection breaks half way.
    pub(super) fn input(&self) -> Result<String> {
        let fault = |what: String| Error::new(format!("cannot {}: {what}", self.step));
        let quote = |what: &str, text: &str| match shlex::try_quote(text) {
            Ok(quoted) => Ok(quoted.into_owned()),
            Err(_) => Err(fault(format!("{what} holds a NUL character"))),
        };
        let mut input = format!("{{\nprintf %s '{STARTED}'\n");
        for (name, value) in &self.variables {
            if !is_variable_name(name) {
                return Err(fault(format!("`{name}` is not a name for a shell variable")));
            }
            input += &format!("{name}={}\n", quote(name, value)?);
        }
        if self.bash {
            input += "set -euo pipefail\n";
        }
        Ok(format!("{input}eval {}\n}} </dev/null\n", quote("the script", &self.text)?))
    }

    pub(super) fn hide_secrets(&self, text: &str) -> String {
        Secrets::of(&self.secrets).hide(text)
    }
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
