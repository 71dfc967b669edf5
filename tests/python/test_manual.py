"""Follows the tutorial, the guides and the page on Python as a reader would, in an empty folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run_shell(script):
    """What it exports holds for the later blocks."""
    subprocess.run(["bash", "-ec", f"{script}\nenv -0 > .environment"], check=True)
    for entry in Path(".environment").read_text().split("\0")[:-1]:
        name, _, value = entry.partition("=")
        os.environ[name] = value


@pytest.mark.parametrize("page", ["tutorial", "guides", "python"])
def test_page(page, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    shutil.copy(ROOT / "examples/fashion_mnist/model.onnx", tmp_path)
    shutil.copy(ROOT / "tests/cases/decoders/llama_traced/model.onnx", tmp_path / "decoder.onnx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", "")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    names = {"__name__": "reader"}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language != "sh":
            file = Path(code.split()[1])  # from the comment on its first line
            file.parent.mkdir(exist_ok=True)
            file.write_text(code)
        elif "pip install" not in code:
            run_shell(code)
