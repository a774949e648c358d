"""Imports run downwards and never in a circle, and an underscore means "this subject only"."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUBLIC = ("bounds", "copulas", "hilbert", "kernels", "losses", "mixing")
# What each subject may import, with all that those may. docs/architecture.md says what each holds.
USES = {
    "__main__": ["_cli"],
    "_cli": ["__init__", "_tables"],
    "sklearn": ["_estimators"],
    "_estimators": ["__init__"],
    "river": ["__init__"],
    "__init__": ["_load", *PUBLIC],
    **{name: ["_theory"] for name in PUBLIC},
    "_load": ["_simulation", "_forecasting"],
    "_tables": ["_forecasting"],
    "_simulation": ["_theory"],
    "_theory": ["_problems"],
    "_forecasting": ["_learning"],
    "_problems": ["_learning", "_dependence", "targets"],
    "_learning": ["_storage"],
    "_dependence": ["_storage"],
    "targets": ["_numerics"],
    "_storage": ["_numerics"],
    "_numerics": ["_core"],
    "_core": ["embed"],
    "embed": ["_lib"],
    "_lib": ["_pickle"],
    "_pickle": [],
}
# Its stand-ins turn into public classes, which they look up only as a pickle loads.
LOOKS_UP_PUBLIC_NAMES = "mixfast._storage.old_classes"
NAMED_TUPLE_METHODS = {"_replace", "_asdict", "_fields", "_make"}


def sources():
    """The syntax tree of each module. Cython's have only their imports."""
    found = {}
    for base in (ROOT, ROOT / "src"):
        for path in sorted((base / "mixfast").rglob("*.p*")):
            if path.suffix not in (".py", ".pyi", ".pyx", ".pxd"):
                continue
            text = path.read_text()
            if path.suffix in (".pyx", ".pxd"):
                imports = re.findall(r"^ *from (mixfast\S*) c?import \(?\s*(\w+)", text, re.M)
                text = "\n".join(f"from {module} import {name}" for module, name in imports)
            name = ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__")
            found.setdefault(name, ast.parse("")).body += ast.parse(text).body
    return found


SOURCES = sources()


def subject_of(name):
    first = f"{name}.__init__".split(".")[1]
    return first if first in USES else "__init__"


def below(subject):
    return {subject}.union(*map(below, USES[subject]))


def imported_names(module, tree):
    """The full name of all that is imported from mixfast, also in a function or only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            if getattr(node, "level", 0):
                assert module == "mixfast", "relative imports hide the subject"
                start.insert(0, module)
            names = (".".join([*start, alias.name]) for alias in node.names)
            yield from (name for name in names if name.split(".")[0] == "mixfast")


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


def faults_in(subject, modules):
    own = set(defined_names(modules.values())) | NAMED_TUPLE_METHODS
    for module, tree in modules.items():
        for name in imported_names(module, tree):
            other = subject_of(name)
            if other not in below(subject) and (module, name) != (LOOKS_UP_PUBLIC_NAMES, "mixfast"):
                yield f"{module} may not import {name}"
            if other != subject and any(map(is_private, name.split(".")[2:])):
                yield f"{module} imports the private {name}"
        for node in ast.walk(tree):
            foreign = isinstance(node, ast.Attribute) and node.attr not in own
            if foreign and is_private(node.attr) and ast.unparse(node.value) != "mixfast":
                yield f"{module} uses another subject's {node.attr}"


def circle_in(modules):
    graph = {}
    for module, tree in modules.items():
        names = imported_names(module, tree)
        graph[module] = {name if name in modules else name.rpartition(".")[0] for name in names}
        graph[module].discard(module)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_every_folder_is_a_subject():
    assert {f"{name}.__init__".split(".")[1] for name in SOURCES} == set(USES)


@pytest.mark.parametrize("subject", USES)
def test_a_subject_uses_only_the_plain_names_of_lower_ones(subject):
    modules = {name: tree for name, tree in SOURCES.items() if subject_of(name) == subject}
    assert list(faults_in(subject, modules)) == []


@pytest.mark.parametrize("subject", USES)
def test_no_modules_import_each_other_in_a_circle(subject):
    assert (
        circle_in({name: t for name, t in SOURCES.items() if subject_of(name) == subject}) is None
    )


def test_series_and_simulation_never_import_each_other():
    assert not {"_simulation", "_theory", "_problems"} & below("_tables")
    assert not {"_tables", "_forecasting"} & below("_simulation")


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("from mixfast._simulation.run import Run", "not import mixfast._simulation"),
        ("from mixfast._dependence import chains", "not import mixfast._dependence"),
        ("def late():\n    import mixfast.mixing", "not import mixfast.mixing"),
        ("from mixfast import simulate", "not import mixfast.simulate"),
        ("from mixfast._lib.checks import _hidden", "the private mixfast._lib.checks._hidden"),
        ("def f(kernel):\n    return kernel._terms", "another subject's _terms"),
    ],
)
def test_the_check_finds_each_kind_of_fault(code, fault):
    (found,) = faults_in("_learning", {"planted": ast.parse(code)})
    assert fault in found


def test_the_check_finds_a_circle_that_only_types_close():
    first = ast.parse("from mixfast.b import B")
    second = ast.parse("if TYPE_CHECKING:\n    from mixfast.a import A")
    assert set(circle_in({"mixfast.a": first, "mixfast.b": second})) == {"mixfast.a", "mixfast.b"}
