"""Runs a program in a bare environment, and measures it."""

import os
import resource
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests/cases"
KPLAN = ROOT / "target/release/kplan"
INSTALLED = ROOT / "target/peers"
PEERS = {"Terraform": INSTALLED / "bin/terraform", "OpenTofu": INSTALLED / "bin/tofu"}
LAB = Path(os.environ.get("KPLAN_LAB") or "/var/lib/kplan-lab")
BARE = {"PATH": os.environ["PATH"], "CHECKPOINT_DISABLE": "1", "KPLAN_LAB": str(LAB)}
APPLY = ("apply", "-auto-approve")
DESTROY = ("destroy", "-auto-approve")
# It exits with 2, and so fails, unless the plan is empty.
EMPTY_PLAN = ("plan", "-detailed-exitcode")

Row = tuple[str, str, str, str]


class Failed(Exception):
    pass


@dataclass
class Run:
    began: float
    seconds: float
    cpu: float
    megabytes: float
    log: str

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


@dataclass
class Project:
    program: Path
    folder: Path
    environment: Mapping[str, str]

    def run(self, *arguments: str) -> Run:
        """GNU time takes the peak, since a child of Python would be charged for Python's memory."""
        environment = {**BARE, "HOME": str(self.folder), **self.environment}
        with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as log:
            timer = [str(INSTALLED / "bin/time"), "-f", "%M", "-o", peak.name]
            command = [str(self.program), *arguments]
            began, start, cpu = time.time(), time.perf_counter(), cpu_of_children()
            status = subprocess.call(
                timer + command, cwd=self.folder, env=environment, stdout=log, stderr=log
            )
            seconds, cpu = time.perf_counter() - start, cpu_of_children() - cpu
            log.seek(0)
            if status != 0:
                raise Failed(f"{log.read()[-3000:]}\n`{shlex.join(command)}` gave {status}")
            return Run(began, seconds, cpu, int(peak.read()) / 1024, log.read())


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def project(program: Path, parent: Path, text: str, environment: Mapping[str, str]) -> Project:
    """A new folder with this config, ready for an apply."""
    is_peer = program in PEERS.values()
    made = Project(program, Path(tempfile.mkdtemp(dir=parent)), environment)
    (made.folder / ("main.tf" if is_peer else "main.kp")).write_text(text)
    if is_peer:
        made.run("init", f"-plugin-dir={INSTALLED / 'plugins'}")
    return made


def median(times: int, run: Callable[[], Run]) -> Run:
    return middle([run() for _ in range(times)])


def middle(runs: Sequence[Run]) -> Run:
    return sorted(runs, key=lambda one: one.seconds)[len(runs) // 2]


def output(program: Path, *arguments: str) -> str:
    """Both streams. The lab's scripts install packages, so they keep this environment."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith("OS_")}
    done = subprocess.run(
        [program, *arguments], env=environment | BARE, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise Failed(f"{done.stderr}\n`{program}` gave {done.returncode}")
    return done.stdout + done.stderr
