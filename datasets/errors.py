"""Errors that the user can fix, which the command line prints as one line."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input; the message names the cause."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> UserError:
    spellings = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), spellings, n=1, cutoff=0)
    hint = f"; the nearest valid choice is {spellings[nearest[0]]!r}" if nearest else ""
    return UserError(f"unknown {kind} {name!r}{hint}")
