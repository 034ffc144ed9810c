//! Each procedure on a node, as a list of steps that is chosen from facts. Nothing here does I/O.
//!
//! Every step does only what is missing, so the same list finishes what a killed run began.

use Step::*;

use super::node::Phase;
use super::rotation::Stage;
use super::site::{Diagnosis, Readers};
use crate::providers::NodeKind;

/// `steps/mod.rs` says what each does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    // On the host.
    SetUp,
    PullImages,
    Fetch,
    FetchUpdates,
    InstallKubeadm,
    Authorize,
    Init,
    Join,
    Reset,
    StopApi,
    UpgradeCluster,
    UpgradeNode,
    Reconfigure(Readers),
    ConfigureKubelet,
    CheckServed,
    GrantRoles,
    RenewCertificates,
    RenewKubelet,
    CertifyKubelet,
    TrustAuthorities,
    LoadSecretsKeys,
    UpdateSystem,
    Reboot,
    RestartServices,
    RebootUnlessBack,
    // With snapshots.
    UploadSnapshot,
    TrySnapshot,
    UnpackSnapshot,
    KeepData,
    CarrySnapshot,
    ScheduleBackups,
    // In etcd.
    AwaitQuorumOfOthers,
    RemoveStaleMembers,
    HandOverLeadership,
    RemoveMember,
    Compact,
    Defragment,
    // In the cloud.
    LeaveBalancers,
    JoinBalancers,
    // In the cluster.
    AddToken,
    RevokeToken,
    ReconcileNodes,
    RecordSettings,
    PublishConfig,
    PublishAddOns,
    PublishAuthorities,
    RenewTokenSecrets,
    RewriteSecrets,
    ApplyPodNetwork,
    LabelAndTaint,
    AwaitOtherControlPlanes,
    AwaitEvicted,
    Cordon,
    RequireConsent,
    Evict,
    AwaitDetached,
    DeleteNode,
    AwaitReady,
    Uncordon,
    AwaitBack,
    AllowToSettle,
    AwaitRestarted,
    AwaitReconfigured(Readers),
    // In state.
    NoteChanging,
    NoteUpgrading,
    NoteLeaving,
}

/// A list of steps, of which one with `if` is there only if that holds.
macro_rules! steps {
    ($($step:ident $(($argument:expr))? $(if $condition:expr)?),* $(,)?) => {
        [$(($step $(($argument))?, true $(&& $condition)?)),*].into_iter().filter_map(|(step, is_due)| is_due.then_some(step)).collect()
    };
}

pub fn install(kind: NodeKind) -> Vec<Step> {
    steps![SetUp, PullImages if kind != NodeKind::Worker]
}

/// Before the rollout, on a node that serves.
pub fn fetch(has_new_version: bool, reboots: bool) -> Vec<Step> {
    steps![FetchUpdates if reboots, Fetch if has_new_version]
}

/// How far kubeadm has come on a host, for the node that is to be there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attempt {
    None,
    /// It failed, or was for another node or other settings. What it left would fail the next one.
    Stale,
    Succeeded,
}

/// What a cluster starts with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Nothing,
    Snapshot,
    ExternalEtcd,
}

pub fn init(attempt: Attempt, origin: Origin) -> Vec<Step> {
    let runs = attempt != Attempt::Succeeded;
    steps![
        Reset if runs,
        UploadSnapshot if runs && origin == Origin::Snapshot,
        UnpackSnapshot if runs && origin == Origin::Snapshot,
        CertifyKubelet if runs,
        Init if runs,
        RevokeToken,
        PublishAuthorities if origin != Origin::Nothing,
        ReconcileNodes if origin != Origin::Nothing,
        RecordSettings,
        ApplyPodNetwork,
        Authorize,
        LabelAndTaint,
        ScheduleBackups,
    ]
}

/// `is_first` is whether no other control plane has its version.
pub fn join(kind: NodeKind, attempt: Attempt, is_first: bool) -> Vec<Step> {
    let (runs, is_stale) = (attempt != Attempt::Succeeded, attempt == Attempt::Stale);
    let (is_member, is_control_plane) = (kind == NodeKind::EtcdMember, kind != NodeKind::Worker);
    steps![
        RemoveMember if is_stale && is_member,
        Reset if is_stale,
        DeleteNode if is_stale,
        RemoveStaleMembers if runs && is_member,
        PublishConfig if runs && is_control_plane,
        CertifyKubelet if runs,
        AddToken if runs,
        Join if runs,
        RevokeToken if runs,
        GrantRoles if is_control_plane && is_first,
        Authorize,
        LabelAndTaint,
        CarrySnapshot if is_member,
        ScheduleBackups if is_member,
        PublishAddOns if is_control_plane,
    ]
}

pub fn drain() -> Vec<Step> {
    steps![AwaitEvicted, Cordon, RequireConsent, Evict, AwaitDetached]
}

pub fn return_to_service() -> Vec<Step> {
    steps![AwaitReady, Uncordon]
}

pub struct Leaving {
    pub kind: NodeKind,
    /// Its kubelet reports.
    pub is_alive: bool,
    pub host_answers: bool,
}

/// For a node whose cluster stays. A rollout has drained it before, but not every removal is part of one.
pub fn leave(Leaving { kind, is_alive, host_answers }: Leaving) -> Vec<Step> {
    let (is_member, is_control_plane) = (kind == NodeKind::EtcdMember, kind != NodeKind::Worker);
    steps![
        Cordon if is_alive,
        RequireConsent,
        Evict if is_alive,
        AwaitDetached if is_alive,
        HandOverLeadership if is_member,
        NoteLeaving,
        StopApi if is_control_plane && host_answers,
        RemoveMember if is_member,
        Reset if host_answers,
        DeleteNode,
        PublishAddOns if is_control_plane,
    ]
}

/// `is_first` is as for [`join`]. [`reconfigure`] follows it, once the certificates have been read again.
pub fn upgrade(kind: NodeKind, is_first: bool) -> Vec<Step> {
    let is_control_plane = kind != NodeKind::Worker;
    steps![
        NoteChanging,
        InstallKubeadm,
        CarrySnapshot if kind == NodeKind::EtcdMember,
        PublishConfig if is_control_plane,
        AwaitQuorumOfOthers if kind == NodeKind::EtcdMember,
        NoteUpgrading,
        UpgradeCluster if is_control_plane && is_first,
        UpgradeNode if !(is_control_plane && is_first),
    ]
}

pub struct Reconfiguring {
    pub kind: NodeKind,
    pub is_upgraded: bool,
    pub has_new_software: bool,
    /// `None` unless kubeadm's settings have changed.
    pub readers: Option<Readers>,
    pub is_due_for_renewal: bool,
}

/// Also renews: a control plane's certificates are issued anew whenever all its static pods are written.
pub fn reconfigure(facts: Reconfiguring) -> Vec<Step> {
    let Reconfiguring { kind, is_upgraded, has_new_software, readers, is_due_for_renewal } = facts;
    let (is_control_plane, changed) = (kind != NodeKind::Worker, readers.unwrap_or_default());
    if is_control_plane && is_due_for_renewal && readers.is_none() && !is_upgraded && !has_new_software {
        return renew(kind);
    }
    let written = if is_due_for_renewal { Readers::PODS } else { changed };
    let restarts_pods = is_control_plane && written.pods().next().is_some();
    let rewrites = restarts_pods || (is_control_plane && written.names);
    let publishes = is_control_plane && (rewrites || is_upgraded || readers.is_some());
    let sets_up = is_upgraded || has_new_software || changed.kubelet;
    let configures_kubelet = changed.kubelet && !is_upgraded;
    steps![
        NoteChanging if !is_upgraded,
        CertifyKubelet if changed.kubelet,
        SetUp if sets_up,
        AwaitQuorumOfOthers if restarts_pods && kind == NodeKind::EtcdMember,
        Reconfigure(written) if rewrites,
        AwaitReconfigured(written) if restarts_pods,
        AwaitRestarted if sets_up && !restarts_pods,
        // The rest needs the API, which a bad setting may have taken away until now.
        CheckServed if publishes,
        PublishConfig if publishes,
        PublishAddOns if publishes,
        ConfigureKubelet if configures_kubelet,
        AwaitRestarted if configures_kubelet,
    ]
}

/// It leaves the static pods as they are, since a kubelet takes a minute or more to report new ones.
fn renew(kind: NodeKind) -> Vec<Step> {
    steps![
        NoteChanging,
        AwaitQuorumOfOthers if kind == NodeKind::EtcdMember,
        RenewCertificates,
        AwaitRestarted,
        CheckServed,
    ]
}

/// For a node that has been drained. The updates may bring a containerd that needs another config.
pub fn reboot(kind: NodeKind, other_control_planes: usize) -> Vec<Step> {
    let is_member = kind == NodeKind::EtcdMember;
    steps![
        UpdateSystem,
        SetUp,
        AwaitQuorumOfOthers if is_member,
        HandOverLeadership if is_member && other_control_planes > 1,
        Reboot,
        AwaitBack,
    ]
}

pub struct Rotating {
    pub stage: Stage,
    pub kind: NodeKind,
    pub authorities: bool,
    pub secrets_key: bool,
}

/// Once in each stage of a rotation, through a control plane, before any node has its turn.
pub fn open_stage(Rotating { stage, kind, authorities, secrets_key }: Rotating) -> Vec<Step> {
    steps![
        PublishAuthorities if authorities && matches!(stage, Stage::Trust | Stage::Drop),
        RenewTokenSecrets if authorities && stage == Stage::Move,
        RewriteSecrets if secrets_key && stage == Stage::Move,
        Compact if secrets_key && stage == Stage::Drop && kind == NodeKind::EtcdMember,
    ]
}

/// A node's turn in a stage of a rotation.
pub fn rotate(Rotating { stage, kind, authorities, secrets_key }: Rotating) -> Vec<Step> {
    let restarts = kind != NodeKind::Worker && stage != Stage::Move && (authorities || secrets_key);
    let (rewrites, issues) = (restarts && authorities, authorities && stage == Stage::Issue);
    steps![
        AwaitOtherControlPlanes if restarts,
        LeaveBalancers if restarts,
        RenewKubelet if issues,
        CertifyKubelet if issues,
        TrustAuthorities if authorities && stage != Stage::Move,
        AwaitQuorumOfOthers if rewrites && kind == NodeKind::EtcdMember,
        Reconfigure(Readers::PODS) if rewrites,
        AwaitReconfigured(Readers::PODS) if rewrites,
        CheckServed if rewrites,
        LoadSecretsKeys if restarts && !rewrites,
        Defragment if secrets_key && stage == Stage::Drop && kind == NodeKind::EtcdMember,
        JoinBalancers if restarts,
    ]
}

/// The gentle remedy comes first. Control planes whose certificates have expired all run this at once: their
/// cluster has no service to protect, and none of them is back until most are.
pub fn repair(phase: Phase, diagnosis: Diagnosis, has_expired: bool) -> Vec<Step> {
    // A node whose change was cut short may not be back until that is finished.
    let can_be_back = phase == Phase::Joined;
    steps![
        RenewCertificates if has_expired,
        RenewKubelet if diagnosis.has_expired_kubelet,
        RestartServices,
        RebootUnlessBack if can_be_back || !diagnosis.has_stopped_service,
        AwaitBack if can_be_back,
        AllowToSettle if can_be_back,
    ]
}

/// On one control plane, before a restore touches any.
pub fn prove_restore() -> Vec<Step> {
    steps![InstallKubeadm, UploadSnapshot, TrySnapshot]
}

/// On each old control plane of a restore. Its successors then run [`init`] and [`join`].
pub fn make_way_for_restore() -> Vec<Step> {
    steps![KeepData, Reset]
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [NodeKind; 3] = [NodeKind::EtcdMember, NodeKind::ControlPlane, NodeKind::Worker];

    fn in_order(steps: &[Step], wanted: &[Step]) -> bool {
        let mut rest = steps.iter();
        wanted.iter().all(|step| rest.any(|other| other == step))
    }

    #[test]
    fn a_join_that_succeeded_is_not_undone_and_one_that_failed_is_cleared_first() {
        for kind in KINDS {
            let again = join(kind, Attempt::Succeeded, true);
            assert!(
                ![Reset, RemoveMember, DeleteNode, Join].iter().any(|step| again.contains(step)),
                "{again:?}"
            );
            assert!(in_order(&join(kind, Attempt::Stale, false), &[Reset, DeleteNode, Join]));
        }
        assert!(in_order(&join(NodeKind::EtcdMember, Attempt::Stale, false), &[RemoveMember, Reset]));
        assert!(!init(Attempt::Succeeded, Origin::Snapshot).contains(&Reset));
    }

    #[test]
    fn a_member_stops_its_api_and_leaves_etcd_before_its_host_is_reset() {
        let steps = leave(Leaving { kind: NodeKind::EtcdMember, is_alive: true, host_answers: true });
        assert!(in_order(
            &steps,
            &[RequireConsent, Evict, NoteLeaving, StopApi, RemoveMember, Reset, DeleteNode]
        ));
        let dead = leave(Leaving { kind: NodeKind::Worker, is_alive: false, host_answers: false });
        assert_eq!(dead, [RequireConsent, NoteLeaving, DeleteNode]);
    }

    #[test]
    fn only_a_member_touches_etcd() {
        for kind in [NodeKind::ControlPlane, NodeKind::Worker] {
            let leaving = leave(Leaving { kind, is_alive: true, host_answers: true });
            let steps = [join(kind, Attempt::Stale, true), leaving].concat();
            let in_etcd = [RemoveMember, RemoveStaleMembers, HandOverLeadership, CarrySnapshot];
            assert!(!in_etcd.iter().any(|step| steps.contains(step)), "{steps:?}");
        }
    }
}
