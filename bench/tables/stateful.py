"""Models that run a block or a token at a time."""

import sys
from pathlib import Path

from compare import Trial, compare

from tables.setup import ROOT, Lines, Setup, head, number, row, run, table, times

BLOCK = 64
SIGNAL = 16384
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def exported_over_a_signal(setup: Setup, name: str) -> Path:
    if setup.missing([name]):
        sys.path += [str(ROOT / "tools/check"), str(ROOT / "tools/models")]
        import torch
        from streaming import MODELS
        from zoo import export

        torch.manual_seed(0)
        export(setup.work / name, MODELS[name](), (torch.randn(1, 1, SIGNAL),))
    return setup.work / name


@table
def streaming(setup: Setup) -> Lines:
    yield from head("model", "median, µs", "p99", "worst", "ORT")
    for name in ("wavenet", "codec"):
        case = exported_over_a_signal(setup, name)
        streamed = case / "streamed.onnx"
        options = ["-o", str(streamed), "--axis", "x0:2", "--block", str(BLOCK)]
        run([setup.tenon, "stream", case / "model.onnx", *options])
        program, _ = setup.emitted(streamed)
        ways = {
            "in a session": [str(setup.tenon), "bench", str(streamed), "--json"],
            "emitted": [str(program), "--bench"],
        }
        for way, command in ways.items():
            trial = Trial(peers=["onnxruntime"], rounds=setup.rounds)
            result = compare(command, case, trial, program.parent)
            ours = (number(result.ours[figure]) for figure in ("median_us", "p99_us", "max_us"))
            yield row(f"{name}, {way}", *ours, times(result.ratios["onnxruntime"] * BLOCK / SIGNAL))


@table
def decoding(setup: Setup) -> Lines:
    (case,) = setup.written_by("decoders.py", ["smollm2"], "smollm2")
    files = [case / f"{weights}.onnx" for weights in ("int8", "int4")]
    for file in files:
        if not file.exists():
            run([setup.tenon, "quantize", case / "model.onnx", "--weights", file.stem, "-o", file])
    options = ["--tenon", str(setup.tenon), "--rounds", str(setup.rounds)]
    printed = setup.script("decoding.py", case, *files, *options, "--llama-cpp", LANGUAGE_MODEL)
    yield from printed.splitlines()
