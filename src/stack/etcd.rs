//! Takes a snapshot of a cluster's etcd, lists and fetches its backups, and plans its restore.

use std::path::Path;
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::connections::provider_error;
use super::planning::PlanMode;
use super::{FileKind, PlanRequest, Planned, Result, Stack};
use crate::graph::{Address, Selector};
use crate::lang::{Code, Diagnostic};
use crate::plan::{Action, Options};
use crate::providers::kubeadm::backup::Source;
use crate::providers::kubeadm::site::Cluster;
use crate::providers::kubeadm::{CLUSTER, backup, backups, rotation};
use crate::state::{Record, State, folder_of};

fn persist(temporary: NamedTempFile, file: &Path) -> Result<()> {
    let synced = temporary.as_file().sync_all();
    let persisted = synced.and_then(|()| temporary.persist(file).map_err(|failed| failed.error));
    Ok(persisted.map(drop).map_err(|cause| Diagnostic::io("write", file, cause))?)
}

impl Stack {
    pub(super) fn own_cluster(
        &self,
        state: &State,
        selector: Option<Selector>,
        command: &str,
    ) -> Result<(Address, Record)> {
        let (address, record) = self.choose_cluster(state, selector, command)?;
        if &*address.kind != CLUSTER {
            return Err(Code::Usage.error(format!("the etcd of {address} belongs to its cloud")).into());
        }
        Ok((address.clone(), record.clone()))
    }

    /// Writes a snapshot to `file`, which is left as it was unless all goes well. Returns the node
    /// that gave it. With `before`, it is the one from before the upgrade to that version. It takes no lock and changes no state.
    pub async fn snapshot_etcd(
        &self,
        selector: Option<Selector>,
        before: Option<&str>,
        file: &Path,
    ) -> Result<String> {
        self.check_may_overwrite(file, FileKind::Snapshot)?;
        let state = self.read_state()?;
        let (address, record) = self.own_cluster(&state, selector, "etcd snapshot FILE")?;
        let unwritable = |cause: std::io::Error| Diagnostic::io("write", file, cause);
        let mut temporary = NamedTempFile::new_in(folder_of(file)).map_err(unwritable)?;
        let connections = self.connect(&state, &record.provider).await?;
        let taken =
            backup::download(&connections.environment, &record.object, before, temporary.as_file_mut()).await;
        let checked = taken.and_then(|node| backup::inspect(temporary.path(), &record.object).map(|_| node));
        let headline =
            format!("cannot {} a snapshot of {address}", if before.is_some() { "fetch" } else { "take" });
        let node = checked.map_err(|error| provider_error(headline, &address, &record, &error))?;
        persist(temporary, file).map(|()| node)
    }

    /// The names of a cluster's backups, oldest first. It takes no lock and changes no state.
    pub async fn list_backups(&self, selector: Option<Selector>) -> Result<Vec<String>> {
        let state = self.read_state()?;
        let (address, record) = self.own_cluster(&state, selector, "etcd backups")?;
        let connections = self.connect(&state, &record.provider).await?;
        let listed =
            async { backups::list(&connections.environment, &Cluster::of(&record.object)?).await }.await;
        let headline = format!("cannot list the backups of {address}");
        let listed = listed.map_err(|error| provider_error(headline, &address, &record, &error))?;
        Ok(listed.into_iter().map(|backup| backup.name).collect())
    }

    /// The snapshot in the backup with this name, or in the `latest`, and that backup's name.
    pub async fn fetch_backup(
        &self,
        state: &State,
        selector: Option<Selector>,
        name: &str,
        folder: &Path,
    ) -> Result<(NamedTempFile, String)> {
        let (address, record) = self.own_cluster(state, selector, "etcd restore --backup NAME")?;
        let connections = self.connect(state, &record.provider).await?;
        let mut file =
            NamedTempFile::new_in(folder).map_err(|cause| Diagnostic::io("write in", folder, cause))?;
        let fetch = async {
            backups::fetch(&connections.environment, &Cluster::of(&record.object)?, name, &mut file).await
        };
        let headline = format!("cannot fetch the backup `{name}` of {address}");
        let fetched = fetch.await.map_err(|error| provider_error(headline, &address, &record, &error))?;
        Ok((file, fetched.name))
    }

    /// Writes a backup's snapshot to `file`, as [`Stack::snapshot_etcd`] does a new one. Returns the backup's name.
    pub async fn save_backup(&self, selector: Option<Selector>, name: &str, file: &Path) -> Result<String> {
        self.check_may_overwrite(file, FileKind::Snapshot)?;
        let (fetched, name) = self.fetch_backup(&self.read_state()?, selector, name, folder_of(file)).await?;
        persist(fetched, file).map(|()| name)
    }

    /// For a restore, shows that it will work. That must come before the first commit, which marks the old control
    /// planes as lost.
    pub(super) async fn prove_restore(&self, Planned { plan, connections, .. }: &Planned) -> Result<()> {
        let inventory = connections.inventory();
        for change in plan.changes.iter().filter(|change| &*change.address().kind == CLUSTER) {
            let Some((record, planned)) = plan.record_of(change).zip(change.after.as_ref()) else { continue };
            let Some(file) = inventory.snapshot_for(record.object.id()) else { continue };
            (self.settings.notify)("Trying the snapshot on a control plane, before anything is reset.");
            let mut cluster = record.object.clone();
            cluster.attributes.extend(planned.to_stored_map());
            let is_left = |address: &Address| {
                plan.changes
                    .iter()
                    .all(|change| change.address() != address || change.action == Action::Nothing)
            };
            backup::prove_restore(&connections.environment, &cluster, is_left).await.map_err(|error| {
                let headline =
                    format!("cannot restore `{}`, so the cluster is left as it is", file.display());
                provider_error(headline, change.address(), record, &error)
            })?;
        }
        Ok(())
    }

    /// The plan in which every control plane is made anew, the first with the data of `file`. That of a backup is
    /// known to be this cluster's, whichever CA it had then.
    pub async fn plan_restore(
        &self,
        mut state: State,
        selector: Option<Selector>,
        file: &Path,
        is_backup: bool,
        options: Options,
    ) -> Result<Planned> {
        let (address, mut record) = self.own_cluster(&state, selector, "etcd restore FILE")?;
        let failed =
            |error| provider_error(format!("cannot restore `{}`", file.display()), &address, &record, &error);
        let snapshot = backup::inspect(file, &record.object).map_err(failed)?;
        if let Source::Another { has_encrypted_secrets } = snapshot.source
            && !is_backup
        {
            let (file, detail) = (file.display(), format!("The certificate of {address} is not in it"));
            if has_encrypted_secrets {
                let error =
                    Code::WrongDeployment.error(format!("`{file}` is the snapshot of another cluster"));
                return Err(error
                    .detail(format!("{detail}, and no key here can decrypt its Secrets."))
                    .into());
            }
            let warning =
                Code::WrongDeployment.warning(format!("`{file}` may be the snapshot of another cluster"));
            self.warn(warning.detail(format!("{detail}.")));
        }
        let mut object = record.object.clone();
        rotation::reopen_for_restore(&mut object, snapshot.source == Source::BeforeRotation)
            .map_err(failed)?;
        backup::mark_initialised(&mut object);
        record.object = object;
        let id = record.object.id().to_owned();
        state.objects.insert(address.clone().into(), Arc::new(record));
        let request = PlanRequest { options, ..PlanRequest::default() };
        let mut planned = self.plan_in_mode(state, &request, PlanMode::Restoring(&id, file)).await?;
        if planned.plan.deleted_keys().any(|key| key.address == address) {
            let error = Code::Conflict.error(format!("{address} would not outlive its restore"));
            planned.plan.diagnostics.push(error.hint("Undo the change that replaces or deletes it."));
        }
        let plan = &mut planned.plan;
        if let Some(at) = plan.changes.iter().position(|change| *change.address() == address)
            && let Some(version) =
                plan.changes[at].after.as_ref().and_then(|after| after.field("version").as_str())
            && let Some((severity, problem)) = snapshot.misfit(version)
        {
            plan.diagnostics.push(plan.diagnose(at, severity, problem));
        }
        plan.restores = Some(address);
        Ok(planned)
    }
}
