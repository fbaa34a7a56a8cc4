"""The examples in the docs run."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest

import hpc
from tests.conftest import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize(
    "pages", [["convection.md"], ["architecture.md"], ["running.md", "files.md"]]
)
def test_python_examples(pages):
    for page in pages:
        for code in blocks(page, "python"):
            Path("example.py").write_text(code)
            runpy.run_path("example.py")


def test_the_convection_case():
    (text,) = blocks("convection.md", "toml")
    run = hpc.run(tomllib.loads(text), ranks=1, figures=False)
    assert run.result()["time"].values.tolist() == [0, 0.5, 1, 1.5, 2]
    assert run.summary["steps"] > 4
