"""Sphinx's settings for `make docs`. The site needs no network, to build or to read."""

import contextlib
import importlib
import inspect
import io
import os

from docutils import nodes
from numpydoc.xref import DEFAULT_LINKS
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import mixfast
from mixfast import _cli

project = "mixfast"
release = mixfast.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = exclude_patterns = ["_templates"]

# Headings get the anchors that a git host gives them, so one link serves both.
myst_heading_anchors = 3
highlight_language = "none"
# Dashes in flags such as --plot must stay as they are typed.
smartquotes = False

# The API reference has a page for each name in a public module's __all__.
autosummary_ignore_module_all = False
# Each of these would share a file with a function, where file names ignore case.
autosummary_filename_map = {
    f"mixfast.{name}": f"mixfast.{name}-class"
    for name in ["Backtest", "Sweep", "hilbert.Constants", "mixing.Envelope", "mixing.Estimate"]
}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
numpydoc_show_class_members = False
default_role = "py:obj"

html_theme = "furo"
html_title = f"mixfast {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = html_copy_source = False
toc_object_entries_show_parents = "hide"

FOREIGN_MODULES = ("sklearn.", "river.", "collections.")


# The headings of the top-level names, by the private package that defines each.
SUBJECTS = {
    "_learning": "Learners",
    "_dependence": "Chains, processes and noise",
    "_problems": "Problems",
    "_simulation": "Simulation",
    "_theory": "Expected errors and bounds",
    "_forecasting": "Forecasting",
}
OTHER_SUBJECTS = "Loading, limits and warnings"


def top_level_names() -> dict[str, list[str]]:
    """The names of `mixfast` under their headings. autosummary misses them, since they are lazy."""
    groups: dict[str, list[str]] = {title: [] for title in [*SUBJECTS.values(), OTHER_SUBJECTS]}
    for name in mixfast.__all__:
        if not inspect.ismodule(value := getattr(mixfast, name)):
            groups[SUBJECTS.get(value.__module__.split(".")[1], OTHER_SUBJECTS)].append(name)
    return groups


def public_classes() -> dict[str, str]:
    """The full name of each class that a docstring may give as a type."""
    modules = ["", ".kernels", ".losses", ".copulas", ".mixing", ".bounds", ".hilbert"]
    return {
        name: f"{module.__name__}.{name}"
        for module in (importlib.import_module(f"mixfast{each}") for each in modules)
        for name in module.__all__
        if inspect.isclass(getattr(module, name))
    }


autosummary_context = {"top_level_names": top_level_names()}

# Our own types link to their pages. numpydoc's links to other sites are undone.
numpydoc_xref_param_type, numpydoc_xref_ignore = True, "all"
numpydoc_xref_aliases = {name: name for name in DEFAULT_LINKS} | public_classes()


class CommandHelp(SphinxDirective):
    """A section for each command, with the text of its --help."""

    def run(self) -> list[nodes.Node]:
        os.environ["COLUMNS"] = "88"
        sections: list[nodes.Node] = []
        for command in _cli.COMMANDS:
            with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
                _cli.main([command, "--help"])
            title = nodes.title(text=f"mixfast {command}")
            help_text = nodes.literal_block(text=out.getvalue(), language="none")
            sections.append(nodes.section("", title, help_text, ids=[command]))
        return sections


def skip_foreign_member(
    app: Sphinx, kind: str, name: str, member: object, *_: object
) -> bool | None:
    """Leave out what a class inherits from another library, which has its own manual."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return True if kind != "module" and module.startswith(FOREIGN_MODULES) else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_foreign_member)
    app.add_directive("command-help", CommandHelp)
