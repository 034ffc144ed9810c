//! The commands that kplan suggests. They are copied, so each must reach the stack that this run has opened.

use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex};

use crate::stack::{DEFAULT_STACK, Stack};

/// In code marks, on a line of its own, or after a colon. Elsewhere `kplan` is the subject of a sentence.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let words = "(?:etcd|state) [a-z]+|apply|destroy|kubeconfig|output|plan|ssh|status|update";
    Regex::new(&format!(r"(?m)(?:^|`|: )kplan (?:{words})\b")).expect("it is valid")
});
static FLAGS: OnceLock<String> = OnceLock::new();

pub fn refer_to(stack: &Stack) {
    let mut flags = if stack.is_simulated() { " --sandbox" } else { "" }.to_owned();
    flags.extend((stack.name() != DEFAULT_STACK).then(|| format!(" --stack {}", stack.name())));
    FLAGS.get_or_init(|| flags);
}

/// `text`, with the flags that choose the stack in each of its commands.
pub fn with_flags(text: &str) -> String {
    let flags = FLAGS.get().map_or("", String::as_str);
    COMMAND.replace_all(text, |command: &Captures<'_>| format!("{}{flags}", &command[0])).into_owned()
}
