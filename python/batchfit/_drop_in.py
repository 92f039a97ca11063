"""What the drop-in functions share."""

import warnings
from collections.abc import Mapping

from batchfit import _core


def plain_answer(result: _core.Result) -> int:
    """The answer alone. What an int cannot say goes to the caller's caller as warnings."""
    notes = result.warnings + ([result.reason] if result.limited_by == "slowdown" else [])
    for note in notes:
        warnings.warn(f"batchfit: {note}", stacklevel=3)
    return result.batch_size


def check_options(options: Mapping[str, object], names: Mapping[str, str]) -> None:
    """Refuse wrong options before any work, under the `names` that the caller knows them by."""
    try:
        _core.check_options(**options)
    except (TypeError, ValueError) as error:
        message = str(error)
        for ours, theirs in names.items():
            message = message.replace(f"`{ours}`", f"`{theirs}`")
        raise type(error)(message) from None
