"""Names from users' data stay plain text in every format. HTML is escaped by its template."""

import re

_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
_LATEX = (
    {character: f"\\{word}{{}}" for character, word in _LATEX_WORDS.items()}
    | {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {'"': r"\texttt{\char34}", "±": r"$\pm$", "χ": r"$\chi$", "†": r"$^\dagger$", "²": "$^2$"}
)
_PDFLATEX_LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿčěńřšžłœ"
_PDFLATEX_KNOWS = frozenset(_PDFLATEX_LETTERS + _PDFLATEX_LETTERS.upper() + "ß")
_FORMULA = re.compile(r"\s*[=@]|\s*[-+](?![-+\d.e%†() ]*$)")


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() or character in _PDFLATEX_KNOWS:
        return character
    # XeLaTeX and LuaLaTeX get the character. pdfLaTeX would stop at it, so it gets the code point.
    return rf"\ifdefined\Umathchar {character}\else (U+{ord(character):04X})\fi{{}}"


def latex(text: str) -> str:
    return "".join(map(_latex_character, one_line(text))).replace("--", "-{}-")


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", one_line(text))


def spreadsheet(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
