"""`tests/cases/infra` on the lab beside its Terraform twin, and on a slow sandbox."""

import re
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from .tools import (
    APPLY,
    BARE,
    CASES,
    DESTROY,
    EMPTY_PLAN,
    KPLAN,
    LAB,
    PEERS,
    ROOT,
    Project,
    Row,
    Run,
    median,
    output,
    project,
)

LATENCY, BUILD_TIME = 0.05, 20
# Log in; look up; check quotas; create a network, a subnet, the master's port, a worker's port and
# the worker; see it active.
REQUESTS_IN_A_ROW = 9
SHORTEST_POLL_PAUSE = 0.04
REQUEST = re.compile(r"^(\S+Z) +DEBUG (\w+ \S+) .*?(?:\((\d+) ms\))?$", re.MULTILINE)


def sandbox(folder: Path) -> Iterator[Row]:
    options = [f"--latency={LATENCY}s", f"--build-time={BUILD_TIME}s"]
    clouds = folder / "clouds.yaml"
    with (
        clouds.open("w") as file,
        subprocess.Popen(
            [KPLAN, "sandbox", "serve", *options], env=BARE, stdout=file, stderr=subprocess.PIPE
        ) as server,
    ):
        try:
            assert server.stderr is not None
            server.stderr.readline()
            run = infra(KPLAN, folder, clouds, "sandbox", 100).run(*APPLY)
        finally:
            server.terminate()
    floor = BUILD_TIME + REQUESTS_IN_A_ROW * LATENCY
    work = f"Apply on a sandbox with {LATENCY} s a request and {BUILD_TIME} s a server, 100 workers"
    yield work, str(run), f"The critical path: {floor} s", f"{run.seconds / floor - 1:.1%} more"


def lab(folder: Path) -> Iterator[Row]:
    output(ROOT / "lab/cloud", "up")
    applied, apply_requests, planned, plan_requests = on_lab(KPLAN, folder)
    waited = own_waiting(applied)
    share = f"{waited / applied.seconds:.1%}"
    yield "kplan's own waiting in that apply", f"{waited:.2f} s", f"{applied.seconds:.3g} s", share
    for name, program in PEERS.items():
        _, their_apply, their_plan, their_reads = on_lab(program, folder)
        yield (
            "Apply on the lab, 12 workers",
            f"{apply_requests} requests",
            f"{name}: {their_apply} requests",
            f"{apply_requests / their_apply:.0%} of them",
        )
        yield (
            "Empty plan on the lab, 12 workers",
            f"{plan_requests} requests, {planned}",
            f"{name}: {their_reads} requests, {their_plan}",
            f"{their_plan.seconds / planned.seconds:.1f} times faster",
        )


def infra(program: Path, folder: Path, clouds: Path, cloud: str, workers: int) -> Project:
    text = (CASES / ("infra/main.kp" if program == KPLAN else "terraform/main.tf")).read_text()
    login = {"OS_CLIENT_CONFIG_FILE": str(clouds), "OS_CLOUD": cloud}
    values = {"TF_VAR_name": "bench", "TF_VAR_workers": str(workers)}
    return project(program, folder, text, login | values)


def on_lab(program: Path, folder: Path) -> tuple[Run, int, Run, int]:
    """An apply and a plan, each with its requests as the cloud has logged them."""
    stack = infra(program, folder, LAB / "cloud/clouds.yaml", "lab", 12)
    # The case has the security groups that need a second apply, so a peer's plan is never empty.
    verbose, plan = (("-v",), EMPTY_PLAN) if program == KPLAN else ((), ("plan",))
    try:
        start = logged_requests()
        applied = stack.run(*APPLY, *verbose)
        middle = logged_requests()
        planned = median(5, lambda: stack.run(*plan))
        return applied, middle - start, planned, round((logged_requests() - middle) / 5)
    finally:
        stack.run(*DESTROY)


def logged_requests() -> int:
    # A line is written after its answer is sent.
    time.sleep(0.5)
    return (LAB / "cloud/log/access.log").read_text().count("\n")


def own_waiting(run: Run) -> float:
    """The time with no request in flight, but for the pauses after which a server still built."""
    requests = []
    for stamp, request, milliseconds in REQUEST.findall(run.log):
        end = datetime.fromisoformat(stamp).timestamp()
        # The login has no duration, and is the first thing that kplan does.
        requests.append(
            (end - int(milliseconds) / 1000 if milliseconds else run.began, end, request)
        )
    idle, pauses, busy_until = 0.0, [0.0], run.began
    for start, end, request in sorted(requests):
        gap = max(0.0, start - busy_until)
        if gap >= SHORTEST_POLL_PAUSE and request.startswith("GET") and "/servers" in request:
            pauses.append(gap)
        else:
            idle += gap
        busy_until = max(busy_until, end)
    return idle + pauses[-1] + run.began + run.seconds - busy_until
