"""What the JIT, training, tuning and the Python module gain or cost, and the sweep of operators."""

import json
import re
import statistics
import tempfile
from functools import partial
from pathlib import Path

from compare import bench_command, read_inputs, time_peer

from tables.models import NAMED, PRUNED, SMALL
from tables.setup import Lines, Setup, head, number, output_of, row, table, times

SECONDS = 0.2  # of each turn
# The cost models were never fitted to these.
UNSEEN = ["googlenet", "mnasnet1_0", "mobilenet_v3_small", "shufflenet_v2_x1_0", "squeezenet1_1"]


def bench_us(setup: Setup, case: Path, *flags: str) -> float:
    command = [*bench_command(setup.tenon, case, 1), "--seconds", str(SECONDS), *flags]
    return float(json.loads(output_of(command))["median_us"])


@table
def jit(setup: Setup) -> Lines:
    large = setup.written_by("cases.py", ["elementwise_chain", "pagerank_large"], "--large")
    yield from head("model", "µs", "`--backend kernels`", "ORT")
    for case in large + setup.zoo(SMALL):
        ms, result = setup.compare(case, ["onnxruntime"])
        gain = statistics.median(
            bench_us(setup, case, "--backend", "kernels") / bench_us(setup, case)
            for _ in range(setup.rounds)
        )
        yield row(case.name, number(ms * 1e3), times(gain), times(result.ratios["onnxruntime"]))


@table
def training(setup: Setup) -> Lines:
    import gradients

    yield from head("model", "ms", "PyTorch", "in forward passes of ORT", "ms with `--no-prepack`")
    for name in ("mobilenet_v2", "resnet18", "encoder"):
        with tempfile.TemporaryDirectory() as folder:
            comparison = gradients.Comparison(name, Path(folder), setup.tenon)
            ours, unpacked, pytorch, forward = comparison.milliseconds(SECONDS, setup.rounds)
        passes = f"{ours / forward:.2f}"
        yield row(name, number(ours), times(pytorch / ours), passes, number(unpacked))


@table
def tuning(setup: Setup) -> Lines:
    cases = [*setup.zoo(SMALL + NAMED + PRUNED + UNSEEN), *setup.others]
    options = ["--tenon", str(setup.tenon), "--seconds", str(setup.tuning_seconds)]
    printed = setup.script("tuning.py", *cases, *options, "--reports", setup.work / "tunings")
    yield from printed.splitlines()


@table
def python(setup: Setup) -> Lines:
    import onnxruntime
    import tenon

    yield from head("model", "from Python, µs", "over the time in `tenon bench`", "ORT")
    for case in setup.zoo(["mlp_tiny", "mobilenet_v2", "minilm"]):
        calls = []
        for engine in (tenon, onnxruntime):
            options = engine.SessionOptions()
            options.intra_op_num_threads = 1
            session = engine.InferenceSession(str(case / "model.onnx"), options)
            names = (port.name for port in session.get_inputs())
            calls.append(
                partial(session.run, None, dict(zip(names, read_inputs(case), strict=True)))
            )
        # The module has no JIT. Noise only ever adds time, and would swamp a few per cent.
        rounds = [
            (
                *(time_peer(call, SECONDS) for call in calls),
                bench_us(setup, case, "--backend", "kernels"),
            )
            for _ in range(2 * setup.rounds)
        ]
        ours, peer, command = map(min, zip(*rounds, strict=True))
        yield row(case.name, number(ours), f"{ours / command:.2f}", times(peer / ours))


@table
def operators(setup: Setup) -> Lines:
    printed = setup.script("operators.py", "--tenon", setup.tenon)
    ratios = [float(ratio) for ratio in re.findall(r"\d +([\d.]+)x *$", printed, re.MULTILINE)]
    behind = re.findall(r"^ +([\d.]+)x  (.+) x\d+ *$", printed, re.MULTILINE)
    count = re.findall(r"\d+ cases of (\d+) operators", printed)[0]
    yield (
        f"Over {len(ratios)} cases of {count} operators, the median ratio is "
        f"{times(statistics.median(ratios))}. These operators have a case that is behind by more "
        "than a fifth."
    )
    yield ""
    yield from head("worst ratio", "cases")
    for low, high in ((0, 0.25), (0.25, 0.5), (0.5, 0.8)):
        if names := [name for ratio, name in behind if low <= float(ratio) < high]:
            yield row(f"{low}x to {high}x", ", ".join(names))
