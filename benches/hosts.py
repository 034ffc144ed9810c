"""`tests/cases/nodes` on the lab's bare hosts, beside the same steps by hand."""

import re
from collections.abc import Iterator
from pathlib import Path

from .tools import APPLY, CASES, KPLAN, ROOT, Row, output, project

HOSTS = ROOT / "lab/hosts"
# The worker can be installed meanwhile, so its step is not among them.
CRITICAL_STEPS = (
    "make the authorities",
    "pull images",
    "kubeadm init",
    "kubeadm join",
    "pod network",
)


def rows(folder: Path) -> Iterator[Row]:
    steps = re.findall(r"^ *(\d+) s  (.*)$", output(HOSTS, "selftest", "basic"), re.MULTILINE)
    by_hand = sum(
        next(int(took) for took, title in steps if words in title) for words in CRITICAL_STEPS
    )
    try:
        lines = (line.partition("=") for line in output(HOSTS, "up", "2").splitlines())
        key = next(value for name, _, value in lines if name == "key")
        values = {"KPLAN_VAR_ssh_key": key, "KPLAN_VAR_cni": str(ROOT / "lab/nodes/cni.yaml")}
        run = project(KPLAN, folder, (CASES / "nodes/main.kp").read_text(), values).run(*APPLY)
    finally:
        output(HOSTS, "down")
    ratio = f"{run.seconds / by_hand:.0%} of that"
    yield (
        "A cluster on two bare hosts",
        str(run),
        f"By hand, along the critical path: {by_hand} s",
        ratio,
    )
