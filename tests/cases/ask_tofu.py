#!/usr/bin/env python3
"""Reads JSON lines with an `expr`, and prints each with the `value` or `error` from `tofu`."""

import base64
import json
import subprocess
import sys
import tempfile
from pathlib import Path

BATCH = 200


def console(expressions: list[str]) -> list[str] | None:
    """Each value as JSON, or "" for an error. None if an error is beyond the reach of `try`."""
    items = "".join(
        f'try(nonsensitive(sensitive(jsonencode((\n{text}\n)))), ""),\n' for text in expressions
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.tf").write_text(f"locals {{\nall = [\n{items}]\n}}\n", encoding="utf-8")
        run = subprocess.run(
            ["tofu", "console", "-no-color"],
            input='join("", [for text in local.all : "${base64encode(text)},"])',
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
    lines = run.stdout.splitlines()
    if run.returncode != 0 or "Error:" in run.stderr or not lines or not lines[-1].startswith('"'):
        return None
    return [base64.b64decode(text).decode() for text in json.loads(lines[-1]).split(",")[:-1]]


def answers(expressions: list[str]) -> list[str]:
    found = console(expressions)
    if found is not None and len(found) == len(expressions):
        return found
    if len(expressions) == 1:
        return [""]
    half = len(expressions) // 2
    return answers(expressions[:half]) + answers(expressions[half:])


def main() -> None:
    if console(["1"]) != ["1"]:
        sys.exit("`tofu console` does not work")
    cases = [json.loads(line) for line in sys.stdin]
    for start in range(0, len(cases), BATCH):
        batch = cases[start : start + BATCH]
        for case, answer in zip(batch, answers([case["expr"] for case in batch]), strict=True):
            # The value goes in as text, so that its numbers keep all their digits.
            fields = {"expr": json.dumps(case["expr"], ensure_ascii=False)}
            fields |= {"value": answer} if answer else {"error": "true"}
            print("{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}")


if __name__ == "__main__":
    main()
