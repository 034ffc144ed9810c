"""What ten times the size costs in CPU, memory and state. Only the sandbox is needed."""

import json
import re
import subprocess
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .tools import APPLY, BARE, CASES, DESTROY, EMPTY_PLAN, KPLAN, Project, Row, project

MOST = 12
REPEATS = 3
CONTROL_PLANES = 3


@dataclass
class Cost:
    cpu: float
    # The CPU of the sandbox's cloud and cluster, which run in the same process. `cpu` is without it.
    simulation: float
    megabytes: float
    state_bytes: int

    def __str__(self) -> str:
        beside = f" (and {self.simulation:.3g} s simulating)" if self.simulation else ""
        return f"{self.cpu:.3g} s of CPU{beside}, {self.megabytes:.0f} MB, {self.state_bytes / 1000:,.0f} kB of state"


Costs = Iterator[tuple[str, Cost]]


def cost(stack: Project, *arguments: str) -> Cost:
    """State is the larger of its newest snapshots, from before the command and after it."""

    def state_bytes() -> int:
        snapshots = sorted(stack.folder.glob(".kplan/**/snapshots/*.json"))
        return snapshots[-1].stat().st_size if snapshots else 0

    before = state_bytes()
    run = stack.run(*arguments, "--verbose")
    found = re.search(r"the simulation took (\d+) ms of CPU", run.log)
    simulation = int(found[1]) / 1000 if found else 0
    return Cost(run.cpu - simulation, simulation, run.megabytes, max(before, state_bytes()))


def edges(folder: Path, instances: int) -> Costs:
    text = (CASES / "growth/edges/main.kp").read_text()
    stack = project(KPLAN, folder, text, {"TF_VAR_n": str(instances // 2)})
    yield "Apply", cost(stack, *APPLY)
    yield "Empty plan", cost(stack, *EMPTY_PLAN)
    yield "Destroy", cost(stack, *DESTROY)


def moves(folder: Path, blocks: int) -> Costs:
    def block(name: str) -> str:
        return f'resource "local_value" "{name}" {{\n  count = {blocks}\n  input = 1\n}}\n'

    def move(at: int) -> str:
        return f"moved {{\n  from = local_value.old[{at}]\n  to = local_value.new[{at}]\n}}\n"

    stack = project(KPLAN, folder, block("old"), {})
    stack.run(*APPLY)
    (stack.folder / "main.kp").write_text(block("new") + "".join(map(move, range(blocks))))
    yield "Apply", cost(stack, *APPLY)
    yield "Empty plan", cost(stack, *EMPTY_PLAN)


def upgrade(folder: Path, workers: int) -> Costs:
    stack = cluster(folder, workers)
    stack.run(*APPLY, "--sandbox")
    yield "Upgrade plan", cost(stack, "plan", "--sandbox", "--var", "k8s=1.33.5")


def module(folder: Path, nodes: int) -> Costs:
    stack = cluster(folder, nodes - CONTROL_PLANES)
    yield "Apply", cost(stack, *APPLY, "--sandbox")
    yield "Empty plan", cost(stack, *EMPTY_PLAN, "--sandbox")


def cluster(folder: Path, workers: int) -> Project:
    """The built-in module, on a sandbox whose quotas have room for it."""
    text = (CASES / "growth/cluster/main.kp").read_text()
    stack = project(KPLAN, folder, text, {"TF_VAR_workers": str(workers)})
    stack.run("sandbox", "init", "full")
    command = [str(KPLAN), "sandbox", "serve", "--sandbox"]
    with subprocess.Popen(
        command, cwd=stack.folder, env=BARE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            assert server.stdout is not None
            found = (re.search(rb"auth_url: *\"?([^\s\"]+)", line) for line in server.stdout)
            lift_quotas(next(filter(None, found))[1].decode())
        finally:
            server.terminate()
    return stack


def lift_quotas(keystone: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(method: str, url: str, body: object, token: str = "") -> tuple[str, Any]:
        headers = {"Content-Type": "application/json", "X-Auth-Token": token}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers, method=method)
        with direct.open(request) as answer:
            return answer.headers["X-Subject-Token"], json.load(answer)

    def log_in(name: str) -> tuple[str, Any]:
        named = {"name": name, "domain": {"name": "Default"}}
        identity = {"methods": ["password"], "password": {"user": named | {"password": name}}}
        body = {"auth": {"identity": identity, "scope": {"project": named}}}
        return send("POST", f"{keystone}/auth/tokens", body)

    (token, _), (_, member) = log_in("admin"), log_in("lab")
    nova = next(one for one in member["token"]["catalog"] if one["type"] == "compute")
    url = f"{nova['endpoints'][0]['url']}/os-quota-sets/{member['token']['project']['id']}"
    limits = dict.fromkeys(["instances", "cores", "ram", "server_group_members"], -1)
    send("PUT", url, {"quota_set": limits}, token)


GROWING: list[tuple[Callable[[Path, int], Costs], int, str]] = [
    (edges, 200, "instances with edges between whole blocks"),
    (edges, 1000, "instances with edges between whole blocks"),
    (moves, 500, "`moved` blocks"),
    (upgrade, 48, "workers"),
    (module, 100, "nodes of the module"),
]


def rows(folder: Path) -> Iterator[Row]:
    for case, size, noun in GROWING:
        small, large = (cheapest(case, folder, count) for count in (size, 10 * size))
        for work, base in small.items():
            ours = large[work]
            ratios = {
                "CPU": ours.cpu / base.cpu,
                "memory": ours.megabytes / base.megabytes,
                "state": ours.state_bytes / base.state_bytes,
            }
            words = ", ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items())
            verdict = f": over {MOST}" if max(ratios.values()) > MOST else ""
            yield f"{work}, {10 * size:,} {noun}", str(ours), f"{size:,}: {base}", words + verdict


def cheapest(case: Callable[[Path, int], Costs], folder: Path, size: int) -> dict[str, Cost]:
    """Other work on the machine can only add to the CPU of a run."""
    runs = [dict(case(folder, size)) for _ in range(REPEATS)]
    return {work: min((run[work] for run in runs), key=lambda one: one.cpu) for work in runs[0]}
