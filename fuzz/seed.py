#!/usr/bin/env python3
"""Fills fuzz/corpus with the inputs of the project's test cases."""

import json
from pathlib import Path

FUZZ = Path(__file__).parent
CASES = FUZZ.parent / "tests" / "cases"


def inputs(name: str) -> list[str]:
    cases = (CASES / name).read_text(encoding="utf-8").split("\n=== ")[1:]
    return [case.split("\n", 1)[1].split("---\n")[0] for case in cases]


def write(target: str, texts: list[str]) -> None:
    folder = FUZZ / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for index, text in enumerate(texts):
        (folder / f"seed-{index}").write_text(text, encoding="utf-8")


def main() -> None:
    paths = sorted(CASES.glob("*expressions.jsonl"))
    lines = [line for path in paths for line in path.read_bytes().splitlines()]
    expressions = [json.loads(line)["expr"] for line in lines]
    attributes = [f"a = {expression}\n" for expression in expressions]
    write("evaluate", expressions)
    write("parse", inputs("format.txt") + inputs("syntax-errors.txt") + attributes)


if __name__ == "__main__":
    main()
