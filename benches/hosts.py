"""`tests/cases/nodes` on the lab's bare hosts, beside the same steps by hand."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .tools import APPLY, CASES, KPLAN, ROOT, Row, Run, middle, output, project

HOSTS = ROOT / "lab/hosts"
# One run says little, since the same `kubeadm init` can take twice as long as the one before.
ROUNDS = 5
# The worker can be installed meanwhile, so its step is not among them.
CRITICAL_STEPS = (
    "make the authorities",
    "pull images",
    "kubeadm init",
    "kubeadm join",
    "pod network",
)


def rows(folder: Path) -> Iterator[Row]:
    baselines, runs = zip(*((by_hand(), apply(folder)) for _ in range(ROUNDS)), strict=True)
    run, baseline = middle(runs), median(baselines)
    yield (
        "A cluster on two bare hosts",
        f"{run}; at most {max(one.seconds for one in runs):.3g} s",
        f"By hand, along the critical path: {baseline} s; at most {max(baselines)} s",
        f"{run.seconds / baseline:.0%} of that",
    )


def by_hand() -> int:
    steps = re.findall(r"^ *(\d+) s  (.*)$", output(HOSTS, "selftest", "basic"), re.MULTILINE)
    return sum(
        next(int(took) for took, title in steps if words in title) for words in CRITICAL_STEPS
    )


def apply(folder: Path) -> Run:
    try:
        lines = (line.partition("=") for line in output(HOSTS, "up", "2").splitlines())
        key = next(value for name, _, value in lines if name == "key")
        values = {"KPLAN_VAR_ssh_key": key, "KPLAN_VAR_cni": str(ROOT / "lab/nodes/cni.yaml")}
        return project(KPLAN, folder, (CASES / "nodes/main.kp").read_text(), values).run(*APPLY)
    finally:
        output(HOSTS, "down")
