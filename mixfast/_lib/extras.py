"""Optional dependencies."""

import importlib.util


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Raise an ImportError that names the extra to install, if `module` is missing."""
    if importlib.util.find_spec(module) is None:
        raise ImportError(
            f"{purpose} needs {module}, which comes with mixfast's '{extra}' extra. "
            f'In the mixfast repository, run: pip install ".[{extra}]"'
        )
