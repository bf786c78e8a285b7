"""The docs are true: their examples run, their links hold, and the manual has every option."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from wapyti.cli.main import MODES, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    "cli",
    "compat",
    "estimators",
    "api",
    "inspection",
    "training tagging",
    "evaluation",
    "plots",
    "cluster",
    "solvers",
    "objectives",
    "model",
    "features",
    "lattice",
    "compiled",
    "recipes",
    "monitor capacity options kinds",
    "files algorithms",
    "choices",
    "limits errors lazy",
]


def blocks(page, language):
    return "\n".join(
        re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"))
    )


@pytest.mark.parametrize(
    ("page", "language"),
    [
        ("python.md", "python"),
        ("dlib.md", "python"),
        ("other-tools.md", "python"),
        ("tutorial.md", "sh"),
    ],
)
def test_examples_run(page, language, tmp_path):
    for name in ("data", "patterns"):
        (tmp_path / name).symlink_to(ROOT / name)
    script = blocks(page, language)
    (tmp_path / "example").write_text(script, "utf-8")
    program = [sys.executable] if language == "python" else ["bash", "-euo", "pipefail"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*program, "example"], cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True
    )
    assert script and done.returncode == 0, done.stderr.decode()[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("mode", MODES)
def test_the_manual_page_has_exactly_the_real_options(mode):
    text = (ROOT / "man" / "wapyti.1").read_text().replace("\\-", "-")
    documented = set()
    for title, body in re.findall(r"(?s)\.SS (.*?)\n(.*?)(?=\n\.S[SH] )", text):
        if title == "all modes" or mode in title.split():
            documented.update(re.findall(r"\\fB(-[\w-]+)\\fR", body))
    command = main.get_command(click.Context(main), mode)
    real = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")}
    assert documented == real | {"-h", "--help"}


def test_imports_point_down():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer.split()}
    upward = []
    for path in (ROOT / "wapyti").rglob("*.py"):
        layer = path.relative_to(ROOT / "wapyti").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("wapyti.")
                and layer[0] != "_"
            ):
                other = node.module.split(".")[1]
                if other != layer and depth[other] <= depth[layer]:
                    upward.append((path.name, node.module))
    assert upward == []
