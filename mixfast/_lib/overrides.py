"""Refusing a user's subclass where its own method would be passed over."""

from collections.abc import Iterable


def require_not_overridden(instance: object, methods: Iterable[str], way_out: str) -> None:
    """Each of the methods must be the one of the mixfast class that `instance` derives from."""
    base = next(kind for kind in type(instance).__mro__ if kind.__module__.startswith("mixfast."))
    for name in methods:
        if getattr(getattr(instance, name), "__func__", None) is not getattr(base, name):
            raise TypeError(
                f"this {type(instance).__name__} overrides {base.__name__}.{name}, but mixfast "
                f"does not call {name} here, so the override would be ignored. {way_out}"
            )
