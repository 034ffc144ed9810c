//! The log of shared state: the format of its entries, and how the state is read from them.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bucket::in_parallel;
use super::{Backend, Bucket};
use crate::state::journal::Commit;
use crate::state::keys::{Body, DataKey, WrappedKey};
use crate::state::seal::{seal, unseal};
use crate::state::snapshot::{file_name, number_in};
use crate::state::wire::Document;
use crate::state::{Encryption, Error, Holder, Keyring, Result, State, Status};

const ENTRIES: &str = "log/";
/// An object that names an entry near the end of the log, since a listing may lag. It must be written before any
/// earlier entry is deleted or emptied.
const LATEST: &str = "latest.json";
/// Written only to learn the store's time.
const CLOCK: &str = "clock.json";
/// A read that overlaps a writer's pruning can seem like damage.
const TRIES: u32 = 3;
/// A writer stores the whole state again once this many entries follow the last that has it.
pub(super) const MAX_REPLAY: u64 = 100;

/// The settings of a `state` block, apart from where the state is.
#[derive(Clone)]
pub struct LogOptions {
    pub encryption: Encryption,
    pub lease: Duration,
    /// How long a holder that is alive is waited for.
    pub lock_timeout: Duration,
}

#[derive(Clone)]
pub struct Log {
    /// For messages.
    pub name: String,
    root: String,
    bucket: Arc<dyn Bucket>,
    pub(super) keys: Arc<Keyring>,
    pub(super) options: LogOptions,
}

/// The unencrypted part of an entry. The last entry's header has all that the next writer needs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::state) struct Header {
    /// The log's random id.
    pub log: String,
    /// From 1. Only a claim on Ceph leaves a gap.
    pub position: u64,
    /// A random id of the command that wrote the entry.
    pub run: String,
    /// `None` frees the lock.
    pub holder: Option<Holder>,
    pub lease_ms: u64,
    /// The entry is part of a claim to the lock, which the holder may not have won.
    pub claim: bool,
    pub serial: u64,
    /// The position of the last entry with a full state, or 0. `changed` is that of the last with any data.
    pub base: u64,
    pub changed: u64,
    pub moved_to: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub header: Header,
    pub data: Option<Data>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Data {
    /// The commits after it use the same key.
    Whole(FullState),
    Commit(Body),
}

#[derive(Serialize, Deserialize)]
pub(super) struct FullState {
    key: Option<WrappedKey>,
    state: Body,
}

#[derive(Serialize, Deserialize)]
struct Latest {
    position: u64,
}

pub(super) struct Head {
    pub header: Header,
    pub modified: Option<SystemTime>,
}

/// The result of one try at reading the log. The error is the position of an entry that is missing or damaged.
type Attempt<T> = Result<T, u64>;

enum Found<T> {
    Nothing,
    Damaged,
    Intact(T, Option<SystemTime>),
}

impl FullState {
    pub fn new(state: &State, key: &DataKey) -> Result<Self> {
        Ok(Self { key: key.wrapped.clone(), state: key.wrap(&Document::from(state))? })
    }
}

pub(super) fn numbered(folder: &str, number: u64) -> String {
    format!("{folder}{}", file_name(number))
}

impl Log {
    pub fn new(
        backend: &Backend,
        stack: &str,
        bucket: Arc<dyn Bucket>,
        keys: Arc<Keyring>,
        options: LogOptions,
    ) -> Self {
        Self { name: backend.name(stack), root: backend.root(stack), bucket, keys, options }
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }

    fn find<T: DeserializeOwned>(&self, name: &str) -> Result<Found<T>> {
        let Some(fetched) = self.bucket.get(&self.path(name))? else { return Ok(Found::Nothing) };
        let content = unseal(&fetched.bytes, Path::new(&format!("{name} in {}", self.name)))?;
        Ok(content.map_or(Found::Damaged, |content| Found::Intact(content, fetched.modified)))
    }

    /// `None` when it is missing or damaged.
    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(match self.find(name)? {
            Found::Intact(content, _) => Some(content),
            Found::Nothing | Found::Damaged => None,
        })
    }

    pub(super) fn put(&self, name: &str, content: &impl Serialize) -> Result<()> {
        self.bucket.put(&self.path(name), &seal(content)?)
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        self.bucket.delete(&self.path(name))
    }

    pub(super) fn names(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.bucket.list(&self.path(folder))?.into_iter().map(|(name, _)| name).collect())
    }

    /// It is known once the end of the log has been looked for.
    pub(super) fn is_on_ceph(&self) -> bool {
        self.bucket.is_ceph()
    }

    /// The numbered objects of a folder, lowest first.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<(u64, Option<SystemTime>)>> {
        let found = self.bucket.list(&self.path(folder))?.into_iter();
        Ok(found.filter_map(|(name, time)| Some((number_in(&name)?, time))).sorted().collect())
    }

    pub(super) fn delete(&self, folder: &str, numbers: &[u64]) -> Result<()> {
        in_parallel(numbers, |&number| self.remove(&numbered(folder, number))).map(drop)
    }

    pub(super) fn entry(&self, position: u64) -> Result<Option<Entry>> {
        Ok(self.get::<Entry>(&numbered(ENTRIES, position))?.filter(|entry| entry.header.position == position))
    }

    /// False if another command has taken the entry's position.
    pub(super) fn append(&self, entry: &Entry) -> Result<bool> {
        let (name, bytes) = (self.path(&numbered(ENTRIES, entry.header.position)), seal(entry)?);
        for _ in 0..TRIES {
            if self.bucket.create(&name, &bytes)? {
                return Ok(true);
            }
            // The entry is ours if the response to an earlier try was lost. It is not there yet if two writes
            // have collided.
            if let Some(found) = self.bucket.get(&name)? {
                return Ok(found.bytes == bytes);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        let message = format!("{} refuses a new object, yet has none of its name", self.name);
        Err(Error::with_hint(message, "Try again."))
    }

    /// Checks that the store honours "create only", by writing to a position that is taken.
    pub(super) fn check_conditions(&self, entry: &Entry) -> Result<()> {
        if self.bucket.create(&self.path(&numbered(ENTRIES, entry.header.position)), &seal(entry)?)? {
            return Err(Error::with_hint(
                format!("{} ignores `If-None-Match`, so it cannot keep two writers apart", self.name),
                "Keep the state on a server that has conditional writes.",
            ));
        }
        Ok(())
    }

    /// How long ago something was written, by the store's clock: those of two machines may differ.
    pub(super) fn age(&self, modified: Option<SystemTime>) -> Result<Duration> {
        self.put(CLOCK, &())?;
        let now = self.bucket.get(&self.path(CLOCK))?.and_then(|clock| clock.modified);
        Ok(now.zip(modified).and_then(|(now, then)| now.duration_since(then).ok()).unwrap_or_default())
    }

    fn damaged(&self, position: u64) -> Error {
        let entry = numbered(ENTRIES, position);
        Error::with_hint(
            format!("the state in {} is damaged: {entry} is missing or cannot be read", self.name),
            format!(
                "Put back a backup of that object. Or go on from an earlier state, which may lack later changes: \
                 delete {LATEST} and all of {ENTRIES}, and use `kplan state history` and `kplan state restore`."
            ),
        )
    }

    /// Repeats a read that finds a gap, and reports damage if the gap stays.
    fn retry_gaps<T>(&self, attempt: impl Fn() -> Result<Attempt<T>>) -> Result<T> {
        let mut outcome = attempt()?;
        for _ in 1..TRIES {
            if outcome.is_err() {
                std::thread::sleep(Duration::from_millis(100));
                outcome = attempt()?;
            }
        }
        outcome.map_err(|position| self.damaged(position))
    }

    /// The last entry.
    pub(super) fn head(&self) -> Result<Option<Head>> {
        self.retry_gaps(|| self.find_head())
    }

    fn find_head(&self) -> Result<Attempt<Option<Head>>> {
        let listed = self.list(ENTRIES)?.last().map(|(position, _)| *position);
        let known = listed.max(self.get::<Latest>(LATEST)?.map(|latest| latest.position));
        let (mut head, mut position) = (None, known.unwrap_or(1));
        loop {
            match self.find::<Entry>(&numbered(ENTRIES, position))? {
                Found::Intact(Entry { header, .. }, modified)
                    if header.position == position && position < u64::MAX =>
                {
                    head = Some(Head { header, modified });
                }
                Found::Nothing if Some(position) != known => return Ok(Ok(head)),
                _ => return Ok(Err(position)),
            }
            position += 1;
        }
    }

    pub(in crate::state) fn status(&self) -> Result<Status> {
        let Some(Head { header, .. }) = self.head()? else { return Ok(Status::default()) };
        let is_live = header.serial > 0 && header.moved_to.is_none();
        let Header { log, moved_to, holder, .. } = header.clone();
        Ok(Status { id: Some(log), is_live, moved_to, holder, last: Some(header) })
    }

    /// The state as of `last` or later, and its data key. There is no key before the first commit.
    pub(in crate::state) fn read(&self, last: Option<&Header>) -> Result<(State, Option<DataKey>)> {
        // A writer may have pruned its entries since.
        if let Some(Ok(found)) = last.map(|last| self.replay(last)).transpose()? {
            return Ok(found);
        }
        self.retry_gaps(|| match self.find_head()? {
            Ok(head) => self.replay(&head.map(|head| head.header).unwrap_or_default()),
            Err(position) => Ok(Err(position)),
        })
    }

    /// Like [`Log::read`], for the holder of the lock, who knows the last entry.
    pub(super) fn read_up_to(&self, last: &Header) -> Result<(State, Option<DataKey>)> {
        self.retry_gaps(|| self.replay(last))
    }

    fn replay(&self, last: &Header) -> Result<Attempt<(State, Option<DataKey>)>> {
        if last.base == 0 {
            return Ok(Ok((State::default(), None)));
        }
        let positions: Vec<_> = (last.base..=last.changed).take(MAX_REPLAY as usize + 1).collect();
        let entries = in_parallel(&positions, |&position| self.entry(position))?;
        let mut so_far: Option<(State, DataKey)> = None;
        for (position, entry) in positions.into_iter().zip(entries) {
            match (entry.filter(|entry| entry.header.log == last.log).map(|entry| entry.data), &mut so_far) {
                (Some(Some(Data::Whole(whole))), _) => so_far = self.open(&whole)?,
                (Some(Some(Data::Commit(body))), Some((state, key))) => {
                    let Some(mut commit) = key.unwrap::<Commit>(&body) else { return Ok(Err(position)) };
                    if !commit.link_to(state) {
                        return Ok(Err(position));
                    }
                    commit.apply_to(state);
                }
                (Some(None), Some(_)) => {}
                _ => return Ok(Err(position)),
            }
        }
        let complete = so_far.filter(|(state, _)| state.serial >= last.serial);
        Ok(complete.map(|(state, key)| (state, Some(key))).ok_or(last.changed))
    }

    /// `None` when it is damaged.
    pub(super) fn open(&self, whole: &FullState) -> Result<Option<(State, DataKey)>> {
        let key = self.keys.data_key(whole.key.as_ref(), &format!("the state in {}", self.name))?;
        Ok(key.unwrap::<Document>(&whole.state).and_then(Document::into_state).map(|state| (state, key)))
    }

    pub(in crate::state) fn needs_rekey(&self, key: &DataKey) -> bool {
        !key.matches(&self.options.encryption)
    }

    /// Deletes the entries that no reader needs. A stale holder could write to a freed position, so an entry
    /// stays until any lease that was current before it is long over.
    pub(super) fn prune(&self, last: &Header) -> Result<()> {
        self.put(LATEST, &Latest { position: last.position })?;
        let listed = self.list(ENTRIES)?;
        let now = listed.iter().filter_map(|(_, time)| *time).max();
        let is_old = |time| now.zip(time).is_some_and(|(now, time)| time + self.options.lease * 2 < now);
        let is_idle = |position| position < last.position && !(last.base..=last.changed).contains(&position);
        let unneeded = listed.into_iter().filter(|&(position, time)| is_idle(position) && is_old(time));
        self.delete(ENTRIES, &unneeded.map(|(position, _)| position).collect::<Vec<_>>())
    }

    /// After a change of key, empties the entries up to `last`, which the old key can read. The entry at
    /// `successor` has their state. Their positions stay taken.
    pub(super) fn erase(&self, last: &Header, successor: u64) -> Result<()> {
        self.put(LATEST, &Latest { position: successor })?;
        let listed = self.list(ENTRIES)?.into_iter().map(|(position, _)| position);
        let earlier = listed.filter(|&position| position < last.base);
        let positions: Vec<_> = earlier.chain(last.base.max(1)..=last.changed).collect();
        in_parallel(&positions, |&position| self.put(&numbered(ENTRIES, position), &())).map(drop)
    }
}
