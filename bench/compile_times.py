#!/usr/bin/env python3
"""Print what it costs to compile small programs with Tenon, as multiples of one with Eigen.

The programs are built at -O2 in a project outside the checkout. Each figure is the processor time
to compile and link one of them again after an edit.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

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


def measure(compiler: str, arguments: argparse.Namespace) -> None:
    targets = programs(arguments.model.resolve())
    chosen = [name for name in targets if name == "eigen" or name in (arguments.only or targets)]
    with tempfile.TemporaryDirectory() as scratch:
        folder, build = Path(scratch), Path(scratch) / "build"
        write_project(folder, {name: targets[name] for name in chosen}, bool(arguments.installed))
        options = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_PREFIX_PATH={arguments.installed}"]
        processor_seconds("cmake", "-G", "Ninja", "-S", folder, "-B", build, *options)
        print(f"\n| {compiler} | seconds | times Eigen |\n|---|--:|--:|")
        yardstick = 0.0
        for name in chosen:
            if name.endswith(("header_only", "eigen")) and not name.startswith("emitted"):
                first = None  # Nothing else is built for it, so one build is enough.
            else:
                first = processor_seconds("ninja", "-C", build, name)
                os.utime(folder / f"{name}.cpp")
            seconds = processor_seconds("ninja", "-C", build, name)
            yardstick = yardstick or seconds
            once = f" (and {first - seconds:.0f} once)" if first and first > seconds + 1 else ""
            print(f"| {name} | {seconds:.1f}{once} | {seconds / yardstick:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="MobileNetV2, as tools/models/zoo.py exports it")
    parser.add_argument("--compilers", nargs="+", default=["g++", "clang++-19"])
    parser.add_argument("--only", nargs="+", metavar="PROGRAM", help="measure only these")
    parser.add_argument(
        "--installed", default="", metavar="PREFIX", help="use that Tenon, and build no library"
    )
    arguments = parser.parse_args()
    for compiler in arguments.compilers:
        measure(compiler, arguments)


if __name__ == "__main__":
    main()
