#!/usr/bin/env python3
"""Measure the tables of docs/performance.md, and print them as Markdown.

Models are exported and programs are compiled into the work folder, once. The build folder must be
built, and the machine otherwise idle. Peak memory is read with GNU time.
"""

import argparse
import re
import warnings
from pathlib import Path

import tables.declared
import tables.features
import tables.models
import tables.stateful  # noqa: F401
from compare import Trial
from tables.setup import ROOT, TABLES, Setup

PAGE = ROOT / "docs/performance.md"


def update_page(name: str, text: str) -> None:
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, count = place.subn(lambda found: f"{found[1]}\n{text}\n{found[2]}", PAGE.read_text())
    if count != 1:
        raise SystemExit(f"{PAGE} should have one <!-- {name} -->")
    PAGE.write_text(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--update", action="store_true", help="also write them into the page")
    parser.add_argument(
        "--others", nargs="+", type=Path, default=[], help="more folders in the ONNX test layout"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--work", type=Path, help="default: BUILD/report")
    parser.add_argument("--rounds", type=int, default=Trial.rounds)
    parser.add_argument("--tuning-seconds", type=float, default=20, help="for each model")
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    work = (options.work or options.build / "report").resolve()
    work.mkdir(parents=True, exist_ok=True)
    build = options.build.resolve()
    setup = Setup(build, work, options.rounds, options.others, options.tuning_seconds)
    for name in options.tables:
        print(f"\n## {name}\n")
        text = ""
        for line in TABLES[name](setup):
            print(line, flush=True)
            text += line + "\n"
        if options.update and text:
            update_page(name, text)


if __name__ == "__main__":
    main()
