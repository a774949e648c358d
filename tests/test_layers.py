"""Imports run downwards, and an underscore means "this folder only"."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Top first. docs/architecture.md says what each holds.
LAYERS = [
    *("__main__", "__init__", "_legacy", "sklearn", "river", "_cli", "_load", "_series", "_study"),
    *(
        "_theory",
        "_experiment",
        "_problem",
        "_sources",
        "hilbert",
        "bounds",
        "mixing",
        "_learner",
        "_engines",
    ),
    *("_chains", "targets", "copulas", "kernels", "_copulas", "_kernels", "_numerics", "_core"),
    *("embed", "_times", "_lib", "_pickle"),
]
# These are written against the public API, as a user's program is.
CLIENTS = ("_cli", "sklearn", "river", "_legacy")
NAMED_TUPLE_METHODS = {"_replace", "_asdict", "_fields"}


def sources():
    """For each layer, the syntax tree of each of its files. Cython's give only their imports."""
    found = {}
    for base, pattern in [(ROOT / "mixfast", "*.py*"), (ROOT / "src/mixfast", "*.p??")]:
        for path in base.rglob(pattern):
            if path.suffix not in (".py", ".pyi", ".pyx", ".pxd"):
                continue
            text = path.read_text()
            if path.suffix in (".pyx", ".pxd"):
                imports = re.findall(r"^ *from (mixfast\S*) c?import \(?\s*(\w+)", text, re.M)
                text = "\n".join(f"from {module} import {name}" for module, name in imports)
            layer = path.relative_to(base).parts[0].split(".")[0]
            found.setdefault(layer, {})[str(path.relative_to(ROOT))] = ast.parse(text)
    return found


def imported_names(tree):
    """Each name that is imported from mixfast, as the parts that follow "mixfast"."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "relative imports hide the layer"
            start = [node.module] if isinstance(node, ast.ImportFrom) else []
            for alias in node.names:
                first, *parts = ".".join([*start, alias.name]).split(".")
                if first == "mixfast":
                    yield parts or ["__init__"]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined_names(trees):
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif re.fullmatch(r"(self|cls)\.\w+", assigned_attribute(node)):
            yield node.attr


def assigned_attribute(node):
    is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    return ast.unparse(node) if is_assigned else ""


def faults_in(layer, files):
    own = set(defined_names(files.values())) | NAMED_TUPLE_METHODS
    for path, tree in files.items():
        for first, *rest in imported_names(tree):
            other = first if first in LAYERS else "__init__"
            upward = LAYERS.index(other) < LAYERS.index(layer)
            if upward and not (other == "__init__" and layer in CLIENTS):
                yield f"{path} imports upwards from {first}"
            if other != layer and any(map(is_private, rest)):
                yield f"{path} imports the private {'.'.join([first, *rest])}"
        for node in ast.walk(tree):
            foreign = isinstance(node, ast.Attribute) and node.attr not in own
            if foreign and is_private(node.attr) and ast.unparse(node.value) != "mixfast":
                yield f"{path} uses another folder's {node.attr}"


SOURCES = sources()


def test_every_folder_has_a_layer():
    assert set(SOURCES) == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_uses_only_the_plain_names_of_lower_ones(layer):
    assert list(faults_in(layer, SOURCES[layer])) == []


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("from mixfast._study.run import Run", "upwards from _study"),
        ("def late():\n    import mixfast.mixing", "upwards from mixing"),
        ("from mixfast import simulate", "upwards from simulate"),
        ("from mixfast._lib.checks import _hidden", "the private _lib.checks._hidden"),
        ("from mixfast.copulas._base import Copula", "the private copulas._base"),
        ("def f(kernel):\n    return kernel._terms", "another folder's _terms"),
    ],
)
def test_the_check_finds_each_kind_of_fault(code, fault):
    (found,) = faults_in("_learner", {"planted.py": ast.parse(code)})
    assert fault in found
