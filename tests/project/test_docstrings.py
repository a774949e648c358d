"""Every public name has a numpydoc docstring, and source code that `inspect` can find."""

import inspect
import re

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate
from public import classes_and_functions, members_of

import mixfast as mf

# numpydoc's codes: an unknown section, sections out of order, no docstring, no summary, and
# parameters that are undocumented or unknown. EX01 is no example.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02"}


def is_compiled(value):
    return not inspect.getmodule(value).__file__.endswith(".py")


def codes(value, checks):
    docstring = get_doc_object(value, config={"show_class_members": False})
    # The constructor of a result takes its attributes.
    if inspect.isclass(value) and docstring["Attributes"] and not docstring["Parameters"]:
        taken = inspect.signature(value).parameters
        listed = (each for each in docstring["Attributes"] if each.name.split(", ")[0] in taken)
        docstring["Parameters"] = list(listed)
    # Cython gives no signature to a class, or to its special methods.
    if inspect.ismethoddescriptor(value) or is_compiled(value):
        checks = checks - {"PR01", "PR02"}
    return sorted(checks & {code for code, _ in validate(docstring)["errors"]})


def faults(value):
    yield from codes(value, CHECKS | {"EX01"})
    for name, member in members_of(value) if inspect.isclass(value) else ():
        found = codes(member, CHECKS) if callable(member) else [] if member.__doc__ else ["GL08"]
        yield from (f"{name}: {code}" for code in found)


PUBLIC = classes_and_functions()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    assert list(faults(PUBLIC[name])) == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if not is_compiled(PUBLIC[name])])
def test_inspect_finds_the_source(name):
    value = PUBLIC[name]
    assert re.search(rf"^(class|def) {value.__name__}\b", inspect.getsource(value), re.M)


def test_names_are_found_with_and_without_a_list_of_exports():
    expected = {"mixfast.load", "mixfast.sklearn.OnlineKernelRegressor", "mixfast.embed.Chain"}
    assert expected <= set(PUBLIC)


def test_the_check_finds_each_kind_of_fault():
    class Planted:
        """Summary.

        Parameters
        ----------
        kept, removed : float
        """

        __module__ = mf.load.__module__

        def __init__(self, kept, added): ...

        def bare(self): ...

        def terse(self, x):
            """Summary."""

    assert list(faults(Planted)) == ["EX01", "PR01", "PR02", "bare: GL08", "terse: PR01"]
