"""The engine alone: `tests/cases/scale`, which has no I/O but its state."""

from collections.abc import Iterator
from pathlib import Path

from .tools import APPLY, CASES, EMPTY_PLAN, KPLAN, PEERS, Row, Run, median, project

WORKS = ("Apply", "Empty plan")


def apply_and_plan(program: Path, folder: Path, text: str, instances: int) -> tuple[Run, Run]:
    variables = {"TF_VAR_n": str(instances // 2)}
    times = 7 if program == KPLAN else 3
    projects = [project(program, folder, text, variables) for _ in range(times)]
    fresh = iter(projects)
    applied = median(times, lambda: next(fresh).run(*APPLY))
    return applied, median(times, lambda: projects[0].run(*EMPTY_PLAN))


def rows(folder: Path) -> Iterator[Row]:
    text = (CASES / "scale/main.kp").read_text()
    small = apply_and_plan(KPLAN, folder, text, 1000)
    for name, program in PEERS.items():
        theirs = apply_and_plan(
            program, folder, text.replace("local_value", "terraform_data"), 1000
        )
        for work, ours, other in zip(WORKS, small, theirs, strict=True):
            ratio = f"{other.seconds / ours.seconds:.0f} times faster"
            yield f"{work}, 1,000 instances", str(ours), f"{name}: {other}", ratio
    splat = text.replace(
        "local_value.a[count.index].id", "element(local_value.a[*].id, count.index)"
    )
    for suffix, config in [("", text), (", with `a[*]` in each", splat)]:
        large = apply_and_plan(KPLAN, folder, config, 10000)
        for work, ours, base in zip(WORKS, large, small, strict=True):
            time, memory = ours.seconds / base.seconds, ours.megabytes / base.megabytes
            ratio = f"{time:.1f} times the time, {memory:.1f} the memory"
            yield f"{work}, 10,000 instances{suffix}", str(ours), "1,000 instances", ratio
