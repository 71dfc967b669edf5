"""What every table needs: the programs, the models, and Markdown."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from compare import Comparison, Trial, bench_command, compare, count_data_sets

ROOT = Path(__file__).resolve().parents[2]

Words = Sequence[str | Path]
Lines = Iterator[str]


def run(command: Words) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def output_of(command: Words) -> str:
    return subprocess.check_output(command, text=True)


@dataclass(frozen=True)
class Setup:
    build: Path
    work: Path
    rounds: int
    others: Sequence[Path]
    tuning_seconds: float

    @property
    def tenon(self) -> Path:
        return self.build / "bin/tenon"

    def program(self, target: str) -> Path:
        run(["cmake", "--build", self.build, "--target", target])
        return self.build / "bin" / target

    def missing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not (self.work / name / "test_data_set_0").exists()]

    def written_by(self, script: str, names: Sequence[str], *arguments: str | Path) -> list[Path]:
        """The folders of these models. If any is missing, that script of tools/models is run."""
        if self.missing(names):
            run([sys.executable, ROOT / "tools/models" / script, self.work, *arguments])
        return [self.work / name for name in names]

    def zoo(self, names: Sequence[str]) -> list[Path]:
        return self.written_by("zoo.py", names, *self.missing(names))

    def script(self, name: str, *arguments: str | Path) -> str:
        """What another script of bench/ prints."""
        return output_of([sys.executable, ROOT / "bench" / name, *arguments])

    def compare(
        self, case: Path, peers: Sequence[str], threads: int = 1
    ) -> tuple[float, Comparison]:
        """Tenon's milliseconds, and how the peers compare."""
        trial = Trial(threads, peers, rounds=self.rounds, data_sets=count_data_sets(case))
        result = compare(bench_command(self.tenon, case, threads, trial.data_sets), case, trial)
        return result.ours[trial.figure] / 1e3, result

    def compiled(self, source: Path, *flags: str) -> tuple[Path, float]:
        """The program, built header-only, and the processor seconds that this took."""
        program = source.with_name(source.stem + "".join(flags))
        record = program.with_suffix(".seconds")
        if not record.exists() or record.stat().st_mtime < self.tenon.stat().st_mtime:
            usual = ["-std=c++20", "-O2", "-march=native", "-s", f"-I{ROOT}/include"]
            usual.append("-fconstexpr-ops-limit=68719476736")
            before = os.times()
            run(["g++", *usual, *flags, source, "-o", program])
            record.write_text(str(os.times().children_user - before.children_user))
        return program, float(record.read_text())

    def emitted(self, model: Path) -> tuple[Path, float]:
        """The same for the program of `tenon emit --with-main`."""
        folder = self.work / "emitted" / model.parent.name
        run([self.tenon, "emit", model, "-o", folder, "--with-main"])
        return self.compiled(folder / "main.cpp")


TABLES: dict[str, Callable[[Setup], Lines]] = {}


def table(measure: Callable[[Setup], Lines]) -> Callable[[Setup], Lines]:
    TABLES[measure.__name__] = measure
    return measure


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def head(*titles: str) -> Lines:
    yield row(*titles)
    yield "|---" + "|--:" * (len(titles) - 1) + "|"


def number(value: float) -> str:
    """Three figures, with no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2f}x"
