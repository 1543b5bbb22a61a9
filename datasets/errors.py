"""Errors that the user can fix, which the command line prints as one line."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input; the message names the cause."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> UserError:
    nearest = get_close_matches(name, list(choices), n=1, cutoff=0)
    hint = f"; the nearest valid choice is {nearest[0]!r}" if nearest else ""
    return UserError(f"unknown {kind} {name!r}{hint}")
