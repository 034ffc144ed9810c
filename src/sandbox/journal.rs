//! The cloud on disk: a header, then one checksummed line for each transaction.
//!
//! Lines are written but not synced: they outlive the process, though not a power cut.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cloud::{Change, Cloud};

const HEADER: &[u8] = b"kplan sandbox 1\n";
const LOCK_WAIT: Duration = Duration::from_secs(3);
/// How many outdated records a file may hold, beyond one for each live one, before it is rewritten.
const SLACK: usize = 1000;

pub struct Journal {
    path: PathBuf,
    /// Open for appending only while the file is known to end with a whole line.
    file: Option<File>,
    records: usize,
    _lock: File,
}

impl Journal {
    /// Locks the folder for this process, and loads into `cloud` whatever it holds.
    pub async fn open(folder: &Path, cloud: &mut Cloud) -> io::Result<Self> {
        let lock = lock(folder).await?;
        let mut journal = Self { path: folder.join("cloud.log"), file: None, records: 0, _lock: lock };
        match fs::read(&journal.path) {
            Ok(bytes) => journal.replay(&bytes, cloud)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(failed("read", &journal.path, &error)),
        }
        Ok(journal)
    }

    fn replay(&mut self, bytes: &[u8], cloud: &mut Cloud) -> io::Result<()> {
        let lines = bytes.strip_prefix(HEADER).ok_or_else(|| self.damaged(1))?;
        for (index, line) in lines.split_inclusive(|byte| *byte == b'\n').enumerate() {
            // A last line without its end was cut short by a kill, before any client saw a reply.
            let Some(line) = line.strip_suffix(b"\n") else { return Ok(()) };
            for change in decode(line).ok_or_else(|| self.damaged(index + 2))? {
                cloud.load(change);
                self.records += 1;
            }
        }
        let file = File::options().append(true).open(&self.path);
        self.file = Some(file.map_err(|error| failed("write", &self.path, &error))?);
        Ok(())
    }

    fn damaged(&self, line: usize) -> io::Error {
        let message = format!(
            "the sandbox's data is damaged, or from a newer kplan: line {line} of {} cannot be read. \
             Delete the file to start again with an empty cloud",
            self.path.display()
        );
        io::Error::new(ErrorKind::InvalidData, message)
    }

    /// Appends the cloud's open transaction.
    pub fn record(&mut self, cloud: &Cloud) -> io::Result<()> {
        let changes = cloud.changes();
        if changes.is_empty() {
            return Ok(());
        }
        self.records += changes.len();
        let written = match self.file.take() {
            Some(mut file) if self.records <= 2 * cloud.size() + SLACK => {
                encode(&changes).and_then(|line| file.write_all(line.as_bytes())).map(|()| file)
            }
            _ => self.rewrite(cloud),
        };
        self.file = Some(written.map_err(|error| failed("write", &self.path, &error))?);
        Ok(())
    }

    fn rewrite(&mut self, cloud: &Cloud) -> io::Result<File> {
        let draft = self.path.with_extension("new");
        let mut writer = BufWriter::new(File::create(&draft)?);
        writer.write_all(HEADER)?;
        for change in cloud.snapshot() {
            writer.write_all(encode(&[change])?.as_bytes())?;
        }
        let file = writer.into_inner()?;
        fs::rename(&draft, &self.path)?;
        self.records = cloud.size();
        Ok(file)
    }
}

async fn lock(folder: &Path) -> io::Result<File> {
    let path = folder.join("lock");
    let file = fs::create_dir_all(folder)
        .and_then(|()| File::create(&path))
        .map_err(|error| failed("write", &path, &error))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failed("lock", &path, &error)),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_WAIT => {
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "the sandbox in {} is in use by another process. Wait for that one to end, or stop it",
                    folder.display()
                );
                return Err(io::Error::new(ErrorKind::ResourceBusy, message));
            }
        }
    }
}

fn failed(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("the sandbox cannot {verb} {}: {error}", path.display()))
}

fn encode(changes: &[Change]) -> io::Result<String> {
    let json = serde_json::to_string(changes)?;
    Ok(format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes())))
}

fn decode(line: &[u8]) -> Option<Vec<Change>> {
    let (checksum, json) = str::from_utf8(line).ok()?.split_once(' ')?;
    let intact = u32::from_str_radix(checksum, 16) == Ok(crc32fast::hash(json.as_bytes()));
    intact.then(|| serde_json::from_str(json).ok())?
}
