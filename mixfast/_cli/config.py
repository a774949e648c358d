"""How an option is declared, so that a flag and a key of a study file can both set it.

A `Config` is a frozen dataclass whose fields are made by `option`. The field's name is the name of
the flag and of the key, and its `ValueType` says how each of them is read. A field holds what the
user wrote, such as the text "rbf(0.1)", because that is what reports show. `Config.parsed` turns
it into the library's object. experiment.py has the options themselves.
"""

import argparse
import dataclasses
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from mixfast._cli import functions, specs
from mixfast._lib.checks import count, real

# A function of the text, and of the option's name for error messages.
TextParser = Callable[[str, str], Any]


class ValueType(NamedTuple):
    """How the values of an option are read and written."""

    # Keyword arguments for argparse's `add_argument`.
    flag: Mapping[str, Any]
    # Checks a key's value in a study file, and returns the values on its axis of the grid.
    from_toml: Callable[[str, Any], list[Any]]
    # Turns a value into the library's argument.
    parse: Callable[[Any, str], Any] = lambda value, name: value
    # The one spelling of a value in a study's table of results.
    in_table: Callable[[Any], Any] = lambda value: value


def option(type: ValueType, help: str, *, default: Any = None, metavar: Any = None) -> Any:
    """Declare a field of a `Config`. `metavar` stands for its value in the help."""
    declared = {"type": type, "help": help, "metavar": metavar}
    return dataclasses.field(default=default, metadata=declared)


@dataclasses.dataclass(frozen=True)
class Config:
    """A group of options, which is one section of --help. None means that one was not given."""

    TITLE: ClassVar[str]
    DESCRIPTION: ClassVar[str | None] = None
    # Defaults that the library applies to a field that is None. The help shows them.
    LIBRARY_DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def options(cls) -> dict[str, ValueType]:
        return {field.name: field.metadata["type"] for field in dataclasses.fields(cls)}

    @classmethod
    def add_flags(
        cls,
        parser: argparse.ArgumentParser,
        only: Collection[str] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Callable[..., Any]:
        """Add a flag for each option, and return the function that adds more to their section.

        `only` picks some of the options. `defaults` are shown in the help: they are those that
        the command applies in place of the library's.
        """
        add = parser.add_argument_group(cls.TITLE, cls.DESCRIPTION).add_argument
        defaults = {**cls.LIBRARY_DEFAULTS, **(defaults or {})}
        for field in dataclasses.fields(cls):
            name, declared = field.name, field.metadata
            if only is None or name in only:
                long = "--" + name.replace("_", "-")
                flags = [f"-{name}", long] if len(name) == 1 else [long]
                meaning = declared["help"] + _default_note(defaults.get(name, field.default))
                add(*flags, help=meaning, metavar=declared["metavar"], **declared["type"].flag)
        return add

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Pick this group's options from parsed flags, or from a point of a study's grid."""
        return cls(**{name: values[name] for name in cls.options() if values.get(name) is not None})

    def given(self) -> dict[str, Any]:
        """The options that have a value, as they were written."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def parsed(self, name: str) -> Any:
        """An option as the library takes it, or None if it has no value."""
        value, parse = getattr(self, name), self.options()[name].parse
        return None if value is None else parse(value, name.replace("_", " "))


def _default_note(default: Any) -> str:
    if default is None or default is False:
        return ""
    layout = {int: ",", float: "g"}.get(type(default), "")
    return f" (default: {default:{layout}})"


# The checks of values in a study file


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _axis(check: Callable[[str, Any], Any]) -> Callable[[str, Any], list[Any]]:
    """The `from_toml` of a key that has one value, or a list of them for an axis of the grid."""

    def from_toml(name: str, given: Any) -> list[Any]:
        if given == []:
            raise ValueError(f"{name} is an empty list")
        return [check(name, value) for value in _listed(given)]

    return from_toml


def _unquoted(name: str, given: Any) -> Any:
    if any(isinstance(each, str) for each in _listed(given)):
        raise ValueError(f"{name} must be a number, without quotes, not {given!r}")
    return given


def _quoted(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError(f"{name} must be text in quotes, or a list of such")
    return given


def _quoted_lists(name: str, given: Any) -> list[Any]:
    """Require a matrix or a vector to be written as text, since a TOML list is an axis."""
    if not all(isinstance(each, str) for each in _listed(given)):
        raise ValueError(f'{name} must be text in quotes, like "{given}"')
    return _axis(_quoted)(name, given)


def _boolean_or_time(name: str, given: Any) -> Any:
    if not isinstance(given, int | float):
        raise ValueError(f"{name} must be true or false, or a t, without quotes, or a list of such")
    return given


def _one_interval(name: str, given: Any) -> list[Any]:
    if not isinstance(_unquoted(name, given), list):
        raise ValueError(f"{name} must be a list, like [0, 1]")
    return [given]


# The types of value


def choice(choices: Sequence[str]) -> ValueType:
    """One of some words, in any letter case."""

    def check(name: str, given: Any) -> str:
        if (word := _quoted(name, given).lower()) not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {word!r}")
        return word

    return ValueType({"type": str.lower, "choices": choices}, _axis(check))


def spec(parse: TextParser) -> ValueType:
    """Text in the syntax of specs.py, such as "frank(5)"."""
    return TEXT._replace(parse=parse, in_table=specs.normal_form)


def number_or_spec(parse: TextParser, example: str) -> ValueType:
    """A number, or text like `example`."""

    def check(name: str, given: Any) -> float | str:
        if not isinstance(given, str):
            return real(name, given)
        # Text that has no call, list or name is most likely a number in quotes.
        if not re.search(r"[(\[]|^\s*[A-Za-z]\w+\s*$", given):
            raise ValueError(f'{name} must be a number, without quotes, or text like "{example}"')
        return given

    return ValueType(
        {"type": specs.number_or_text},
        _axis(check),
        parse=lambda value, name: parse(value, name) if isinstance(value, str) else value,
        in_table=lambda value: specs.normal_form(value) if isinstance(value, str) else value,
    )


def single_whole(low: int, high: int = 2**62) -> ValueType:
    """A whole number that cannot be an axis of a study."""
    return WHOLE._replace(
        from_toml=lambda name, given: [count(name, _unquoted(name, given), low, high)]
    )


def _optional_whole(text: str) -> int:
    """Read a flag's optional value. argparse also takes a file name after the flag for one."""
    try:
        return specs.whole(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(f"{error}. If it is a file, put it first") from None


NUMBER = ValueType({"type": float}, _axis(lambda name, given: real(name, _unquoted(name, given))))
WHOLE = ValueType(
    {"type": specs.whole}, _axis(lambda name, given: count(name, _unquoted(name, given)))
)
# A whole number, of which 0 stands for no limit.
LIMIT = WHOLE._replace(parse=lambda limit, name: limit or None)
# The last t. A study may also list all the times at which to measure.
TIMES = WHOLE._replace(from_toml=lambda name, given: [_unquoted(name, given)])
INTERVAL = ValueType({"type": float, "nargs": 2}, _one_interval, lambda ends, name: tuple(ends))
# True, false, or the t from which it is true.
BOOLEAN_OR_TIME = ValueType(
    {"type": _optional_whole, "nargs": "?", "const": True}, _axis(_boolean_or_time)
)
SCHEDULE = number_or_spec(specs.parse_power, "power(1, 0.5)")
TEXT = ValueType({}, _axis(_quoted))
NUMBER_LIST = spec(specs.parse_numbers)._replace(from_toml=_quoted_lists)
FUNCTION = TEXT._replace(parse=functions.parse_function)
IMPORTED_FUNCTION = TEXT._replace(parse=functions.import_function)
RESPONSE = TEXT._replace(parse=functions.parse_response)
# A function, or a list of numbers that has one for each state.
REWARD = TEXT._replace(
    parse=lambda text, name: (
        specs.parse_numbers if text.lstrip().startswith("[") else functions.parse_function
    )(text, name)
)
TARGET = FUNCTION._replace(
    in_table=lambda text: text.lower() if text.lower() in functions.BUILT_IN else text
)
# The flag is repeated for each coordinate. In a study a list is an axis, so there is only one.
COPULAS = ValueType(
    {"action": "append"},
    _axis(lambda name, given: [_quoted(name, given)]),
    parse=lambda texts, name: [specs.parse_copula(text) for text in texts],
    in_table=lambda texts: specs.normal_form(texts[0]),
)
