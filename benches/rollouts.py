"""Day two on the lab, beside the first release and the same work by hand."""

import json
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from .cluster import NEW, Cluster, running
from .tools import APPLY, EMPTY_PLAN, KPLAN, ROOT, Failed, Project, Row, middle, output

FIRST_RELEASE = ROOT / "target/first-release/target/release/kplan"
HOSTS = ROOT / "lab/hosts"
MIRROR = "198.18.1.1:8443"
CONTROL_PLANES = ("control-0", "control-1", "control-2")
WORKERS = ("general-0", "general-1")
PLANS = 15
EDITS = {
    "A new name for the API": (
        "  bastion ",
        '  api = { extra_names = ["k8s.example.org"] }\n  bastion ',
    ),
    "A renewal": ("  bastion ", '  kubernetes = { renew_before = "400d" }\n  bastion '),
    "An upgrade": ('kubernetes_version = "1.33.4"', f'kubernetes_version = "{NEW}"'),
}


def simulated(_: Path) -> Iterator[Row]:
    test = ("test", "--locked", "--release", "--lib", "--", "--ignored", "--nocapture")
    printed = output(Path("cargo"), *test, "a_hundred_workers")
    found = re.search(r"== (\d+) s, at least (\d+) s, in lock-step (\d+) s", printed)
    if not found:
        raise Failed(printed)
    took, least, lock_step = map(int, found.groups())
    work = "100 simulated workers in three pools are replaced"
    yield (
        work,
        f"{took} s",
        f"The least within the limits: {least} s",
        f"{took / least - 1:.1%} more",
    )
    yield (
        work,
        f"{took} s",
        f"In lock-step batches: {lock_step} s",
        f"{took / lock_step:.0%} of that",
    )


def lab(folder: Path) -> Iterator[Row]:
    """A cluster can be upgraded only once, so the baselines have their own."""
    output(HOSTS, "serve")
    output(ROOT / "lab/cloud", "up")
    with running(FIRST_RELEASE, folder) as cluster:
        yield from empty_plans(cluster)
        baselines = measure_baselines(cluster)
    with running(KPLAN, folder) as cluster:
        for work, (whose, baseline) in zip(EDITS, baselines, strict=True):
            seconds, requests = apply(cluster, work)
            ratio = f"{seconds / baseline:.0%} of that"
            yield work, f"{seconds:.0f} s; {requests}", f"{whose}: {baseline:.0f} s", ratio


def empty_plans(cluster: Cluster) -> Iterator[Row]:
    """They take turns, since the cluster's own load comes and goes."""
    old = cluster.stack
    # 0.1.0 sometimes stores outputs that lack a node's values, and then its next plan is not empty.
    old.run(*APPLY)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as session:
        logged_in = {**old.environment, "XDG_RUNTIME_DIR": session}
        stacks = (old, replace(old, program=KPLAN), Project(KPLAN, old.folder, logged_in))
        rounds = [[stack.run(*EMPTY_PLAN) for stack in stacks] for _ in range(PLANS)]
    baseline, first, later = map(middle, zip(*rounds, strict=True))
    for when, run in (("the first of a login session", first), ("a later one", later)):
        work = f"Empty plan of a cluster with its state in Swift, {when}"
        yield work, str(run), f"0.1.0: {baseline}", f"{run.seconds / baseline.seconds:.0%} of that"


def apply(cluster: Cluster, work: str) -> tuple[float, str]:
    cluster.edit(*EDITS[work])
    return cluster.watch(lambda: cluster.stack.run(*APPLY))


def measure_baselines(cluster: Cluster) -> list[tuple[str, float]]:
    """In the order of `EDITS`."""
    hands = Hands(cluster)
    return [
        ("0.1.0", apply(cluster, next(iter(EDITS)))[0]),
        ("By hand", cluster.watch(hands.renew)[0]),
        ("By hand", cluster.watch(hands.upgrade)[0]),
    ]


class Hands:
    """kubeadm's own guides, with no pause between the commands, and one node at a time."""

    def __init__(self, cluster: Cluster) -> None:
        self.kubectl = cluster.kubectl
        self.nodes = json.loads(cluster.value("cluster"))["nodes"]

    def on(self, key: str, *command: str) -> str:
        """Runs a program, or a function of the lab's recipe for a node."""
        recipe = (ROOT / "lab/nodes/selftest-node.sh").read_text()
        script = f"APT=https://{MIRROR} IMAGES={MIRROR}/k8s\n{recipe}\n{shlex.join(command)}"
        return output(HOSTS, "exec", f"server-{self.nodes[key]['server_id']}", "bash", "-c", script)

    def await_control_plane(self, key: str) -> None:
        """The next may go once this one's API server, and so its etcd, is ready, and its pods are."""
        own = f"--server=https://{self.nodes[key]['address']}:6443"
        admin = "--kubeconfig=/etc/kubernetes/admin.conf"
        eventually(lambda: self.on(key, "kubectl", admin, own, "get", "--raw=/readyz"))
        pods = ("--selector=tier=control-plane", f"--field-selector=spec.nodeName={self.name(key)}")
        wait = ("--namespace=kube-system", "wait", "--for=condition=Ready", "pods")
        eventually(lambda: self.kubectl(*wait, *pods))

    def name(self, key: str) -> str:
        return str(self.nodes[key]["name"])

    def renew(self) -> None:
        for key in CONTROL_PLANES:
            self.on(key, "kubeadm", "certs", "renew", "all")
            self.on(key, "restart_control_plane")
            self.await_control_plane(key)

    def upgrade(self) -> None:
        for key in CONTROL_PLANES + WORKERS:
            action = ("apply", "--yes", f"v{NEW}") if key == CONTROL_PLANES[0] else ("node",)
            self.on(key, "upgrade_kubeadm", NEW)
            self.on(key, "kubeadm", "upgrade", *action)
            self.upgrade_kubelet(key)

    def upgrade_kubelet(self, key: str) -> None:
        node, version = f"node/{self.name(key)}", f"{{.status.nodeInfo.kubeletVersion}}=v{NEW}"
        drain = ("drain", node, "--ignore-daemonsets", "--delete-emptydir-data")
        eventually(lambda: self.kubectl(*drain))
        self.on(key, "upgrade_kubelet", NEW)
        eventually(lambda: self.kubectl("wait", node, f"--for=jsonpath={version}"))
        if key in CONTROL_PLANES:
            self.await_control_plane(key)
        eventually(lambda: self.kubectl("uncordon", node))


def eventually(attempt: Callable[[], object]) -> None:
    end = time.monotonic() + 300
    while True:
        try:
            attempt()
            return
        except Failed:
            if time.monotonic() > end:
                raise
            time.sleep(1)
