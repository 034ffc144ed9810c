//! Running `helm`. Secrets go on its standard input, or into a folder that only this user can enter.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::providers::kubernetes::Access;
use crate::providers::{Environment, Error, Result};
use crate::state::{create_private_folder, write_atomically};

/// These would send Helm to another cluster or store, or make it print values.
const WITHHELD: [&str; 5] = ["HELM_KUBE", "KUBECONFIG", "HELM_NAMESPACE", "HELM_DRIVER", "HELM_DEBUG"];
const LINES_SHOWN: usize = 20;

pub struct Helm<'a> {
    pub environment: &'a Environment,
    pub major: u32,
    program: PathBuf,
    scratch: TempDir,
}

impl<'a> Helm<'a> {
    pub async fn find(environment: &'a Environment) -> Result<Self> {
        let advice = || "Install Helm 3 or 4: https://helm.sh/docs/intro/install/".to_owned();
        let is_program = |path: &PathBuf| {
            path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
        };
        let folders = environment.variables.get("PATH").into_iter().flat_map(std::env::split_paths);
        let program =
            folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join("helm")).find(is_program);
        let program =
            program.ok_or_else(|| Error::new("the program `helm` is not on the PATH").hint(advice()))?;
        let parent = std::path::absolute(&environment.data_folder).map_err(unwritable)?;
        create_private_folder(&parent).map_err(unwritable)?;
        let scratch = tempfile::Builder::new()
            .prefix("helm-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent);
        let mut helm = Self { environment, major: 0, program, scratch: scratch.map_err(unwritable)? };
        let version = helm.run(&["version"], &["--short".into()], &[], "").await?;
        helm.major = match version.trim_start_matches('v').split('.').next() {
            Some("3") => 3,
            Some("4") => 4,
            _ => return Err(Error::new(format!("helm is at version {}", version.trim())).hint(advice())),
        };
        Ok(helm)
    }

    /// It goes when this is dropped.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// An option that names a new private file with this text.
    pub fn file_option(&self, option: &str, text: &str) -> Result<String> {
        let path = self.scratch().join(option);
        write_atomically(&path, text.as_bytes(), 0o600).map_err(unwritable)?;
        Ok(format!("--{option}={}", path.display()))
    }

    pub fn cluster_options(&self, access: &Access, namespace: &str) -> Result<Vec<String>> {
        Ok(vec![
            self.file_option("kubeconfig", &access.kubeconfig("kplan"))?,
            format!("--namespace={namespace}"),
        ])
    }

    /// Returns its output. Each option is one word, as in `--version=1`, and operands follow `--`, so
    /// that no text is read as a flag.
    pub async fn run(
        &self,
        command: &[&str],
        options: &[String],
        operands: &[&OsStr],
        input: &str,
    ) -> Result<String> {
        let passed = |(name, _): &(&String, _)| !WITHHELD.iter().any(|prefix| name.starts_with(prefix));
        let broken = |cause| Error::new(format!("cannot run {}: {cause}", self.program.display()));
        let group = ProcessGroup::start().map_err(broken)?;
        let mut child = Command::new(&self.program)
            .args(command)
            .args(options)
            .arg("--")
            .args(operands)
            .env_clear()
            .envs(self.environment.variables.iter().filter(passed))
            .env("HELM_CACHE_HOME", self.scratch().join("cache"))
            .env("HELM_REPOSITORY_CACHE", self.scratch().join("cache"))
            .env("HELM_REPOSITORY_CONFIG", self.scratch().join("repositories.yaml"))
            .current_dir(self.scratch())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group.id())
            .kill_on_drop(true)
            .spawn()
            .map_err(broken)?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If helm has stopped reading, its own error says why.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let output = tokio::join!(feed, child.wait_with_output()).1.map_err(broken)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = stderr.trim().lines().collect();
        let end = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        let words = if end.is_empty() { output.status.to_string() } else { end };
        Err(Error::new(format!("helm {}: {}", command.join(" "), words.trim_start_matches("Error: "))))
    }
}

/// Its members are killed when it is dropped, or when kplan ends in any way: its leader waits for the
/// end of a pipe. A terminal's Ctrl-C does not reach them, so they can finish as other operations do.
struct ProcessGroup(Child);

impl ProcessGroup {
    fn start() -> std::io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", "read -r line; kill -s KILL 0"]).env_clear().process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn id(&self) -> i32 {
        self.0.id().map_or(0, u32::cast_signed)
    }
}

pub fn unwritable(cause: std::io::Error) -> Error {
    Error::new(format!("cannot write Helm's files under .kplan: {cause}"))
}
