#!/usr/bin/env python3
"""Print what it costs to compile small programs with Tenon, as multiples of one with Eigen.

The programs are built at -O2 in a project outside the checkout. Each figure is the processor time
to compile and link one of them again after an edit. The compilers work side by side.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTABLE_SECONDS = 3

EIGEN = """#include <Eigen/Dense>
#include <iostream>
int main() {
  Eigen::Matrix<float, 3, 2> w;
  w << 1, -1, 2, -1, 3, -1;
  std::cout << ((Eigen::RowVector3f(1, 10, 100) * w).array() + 1).max(0) << '\\n';
}
"""
SESSION = """#include <iostream>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>
int main(int, char** argv) {
  const tenon::Session session(tenon::onnx::load(argv[1]));
  std::cout << session.run({tenon::load_npy(argv[2])})[0] << '\\n';
}
"""
TRAINER = """#include <iostream>
#include <tenon/runtime.hpp>
#include <tenon/train.hpp>
using namespace tenon;
int main() {
  Graph g;
  const Var y = linear(g.input("x", DType::f32, {4, 3}), g.param("w", DType::f32, {2, 3}));
  g.output("loss", mean(y * y));
  Trainer trainer(g, initial_weights(g), AdamW{});
  std::cout << trainer.step({init::normal({4, 3}, 1, 0)}) << '\\n';
}
"""
EMITTED = """#include "model.hpp"
int main() {
  model::Model net(model::load_weights());
  return static_cast<int>(*net(model::Model::Input<0>()).data());
}
"""
GRADIENT = f"""#include <tenon/grad.hpp>
#include "{ROOT}/examples/mobilenet_v2/mobilenet_v2.hpp"
int main(int, char** argv) {{
  tenon::Model<tenon::grad<"@params">(example::mobilenet_v2)> model(tenon::load_weights(argv[1]));
  return static_cast<int>(model.run_named(tenon::load_weights(argv[2])).size());
}}
"""
CALLER = """#include "model.h"
static float x[MODEL_INPUT_0_SIZE], y[MODEL_OUTPUT_0_SIZE];
int main() { return model_run(model_create(nullptr, 1), x, y); }
"""

HEADER_ONLY = "target_link_libraries(@ PRIVATE tenon::onnx)"
COMPILED = "target_link_libraries(@ PRIVATE tenon::compiled)"
PRECOMPILED = COMPILED + "\ntarget_precompile_headers(@ PRIVATE <tenon/tenon.hpp>)"


def programs(model: Path) -> dict[str, tuple[str, str]]:
    """Each target's source, and the CMake that sets it up."""
    readme = (ROOT / "examples/consumer/main.cpp").read_text()
    emit = f'tenon_add_model(@ "{model}")\n'
    return {
        "eigen": (EIGEN, "target_link_libraries(@ PRIVATE Eigen3::Eigen)"),
        "session_header_only": (SESSION, HEADER_ONLY),
        "session_compiled": (SESSION, COMPILED),
        "trainer_header_only": (TRAINER, HEADER_ONLY),
        "trainer_compiled": (TRAINER, COMPILED),
        "readme_header_only": (readme, HEADER_ONLY),
        "readme_precompiled": (readme, PRECOMPILED),
        "emitted_header_only": (EMITTED, emit),
        "emitted_precompiled": (EMITTED, emit + PRECOMPILED),
        "gradient_header_only": (GRADIENT, HEADER_ONLY),
        "library_caller": (CALLER, f'tenon_add_model(@ "{model}" LIBRARY)'),
    }


def processor_seconds(*command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_project(folder: Path, targets: dict[str, tuple[str, str]], is_installed: bool) -> None:
    lines = [
        "cmake_minimum_required(VERSION 3.21)",
        "project(compile_times LANGUAGES CXX)",
        "find_package(Eigen3 REQUIRED NO_MODULE)",
        "find_package(tenon REQUIRED)" if is_installed else f'add_subdirectory("{ROOT}" tenon)',
        "add_compile_options(-O2 -march=native)",
    ]
    for name, (source, set_up) in targets.items():
        (folder / f"{name}.cpp").write_text(source)
        lines += [f"add_executable({name} {name}.cpp)", set_up.replace("@", name)]
    (folder / "CMakeLists.txt").write_text("\n".join(lines) + "\n")


def measure(compiler: str, arguments: argparse.Namespace) -> dict[str, str]:
    """Each program's cell of the table."""
    targets = programs(arguments.model.resolve())
    chosen = [name for name in targets if name != "eigen" and name in (arguments.only or targets)]
    cells = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder, build = Path(scratch), Path(scratch) / "build"
        used = {name: targets[name] for name in ("eigen", *chosen)}
        write_project(folder, used, bool(arguments.installed))
        options = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_PREFIX_PATH={arguments.installed}"]
        processor_seconds("cmake", "-G", "Ninja", "-S", folder, "-B", build, *options)

        def rebuild(name: str) -> float:
            os.utime(folder / f"{name}.cpp")
            return processor_seconds("ninja", "-j1", "-C", build, name)

        for name in chosen:
            builds_more = not name.endswith("header_only") or name.startswith("emitted")
            first = rebuild(name) if builds_more else 0
            # The machine's speed drifts, so the yardstick is taken on both sides.
            before, seconds, after = rebuild("eigen"), rebuild(name), rebuild("eigen")
            cells[name] = f"{seconds:.1f} s ({2 * seconds / (before + after):.2f})"
            if first > seconds + NOTABLE_SECONDS:
                cells[name] += f", and {first - seconds:.0f} s once"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="MobileNetV2, as tools/models/zoo.py exports it")
    parser.add_argument("--compilers", nargs="+", default=["g++", "clang++-19"])
    parser.add_argument("--only", nargs="+", metavar="PROGRAM", help="measure only these")
    parser.add_argument(
        "--installed", default="", metavar="PREFIX", help="use that Tenon, and build no library"
    )
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        columns = list(pool.map(partial(measure, arguments=arguments), arguments.compilers))
    print(f"| program | {' | '.join(arguments.compilers)} |\n|---|{'--:|' * len(columns)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
