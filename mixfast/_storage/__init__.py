"""Saved files and pickles, and every upgrade of those that an earlier release stored.

A model, a result or a checkpoint is stored as a `Document`. `archive` writes and reads one,
`stored_model` makes one of a model, and `upgrades` brings an old one up to date. `pickles` and
`old_classes` supply the private names that old pickles mention.
"""

from typing import Any, TypeAlias

# JSON values, arrays and nested documents, by name. docs/formats.md lists the keys.
Document: TypeAlias = dict[str, Any]

FORMAT_VERSION = 3

# Stands for a value that an earlier release did not store, and that cannot be worked out.
NOT_RECORDED = "not recorded"


class AnyOf(tuple[Any, ...]):
    """Stands for a stored value, the first, that today may be any of these."""
