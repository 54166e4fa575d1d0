"""Users' text as LaTeX that plain pdflatex sets without any package."""

import itertools
import re
import unicodedata

from rnnbench.report.content.view import printable

_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After a line's \\, LaTeX would take these as its options.
    "[": "{[}",
    "*": "{*}",
}
# By Unicode's names, since many of these look like another character.
_IN_TEXT = {
    "LATIN SMALL LETTER SHARP S": r"\ss",
    "LATIN SMALL LETTER AE": r"\ae",
    "LATIN CAPITAL LETTER AE": r"\AE",
    "LATIN SMALL LIGATURE OE": r"\oe",
    "LATIN CAPITAL LIGATURE OE": r"\OE",
    "LATIN SMALL LETTER O WITH STROKE": r"\o",
    "LATIN CAPITAL LETTER O WITH STROKE": r"\O",
    "LATIN SMALL LETTER L WITH STROKE": r"\l",
    "LATIN CAPITAL LETTER L WITH STROKE": r"\L",
    "LATIN SMALL LETTER DOTLESS I": r"\i",
    "EN DASH": r"\textendash",
    "EM DASH": r"\textemdash",
    "HORIZONTAL ELLIPSIS": r"\ldots",
    "LEFT SINGLE QUOTATION MARK": r"\textquoteleft",
    "RIGHT SINGLE QUOTATION MARK": r"\textquoteright",
    "LEFT DOUBLE QUOTATION MARK": r"\textquotedblleft",
    "RIGHT DOUBLE QUOTATION MARK": r"\textquotedblright",
}
_SMALL_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega"
)
_CAPITAL_GREEK = "Gamma Delta Theta Xi Pi Sigma Upsilon Phi Psi Omega"
_IN_MATH = {
    **{f"GREEK SMALL LETTER {x.upper()}": f"\\{x}" for x in _SMALL_GREEK.split()},
    **{f"GREEK CAPITAL LETTER {x.upper()}": f"\\{x}" for x in _CAPITAL_GREEK.split()},
    "GREEK SMALL LETTER LAMDA": r"\lambda",
    "GREEK CAPITAL LETTER LAMDA": r"\Lambda",
    "GREEK SMALL LETTER FINAL SIGMA": r"\varsigma",
    "GREEK SMALL LETTER OMICRON": "o",
    "MICRO SIGN": r"\mu",
    "LESS-THAN OR EQUAL TO": r"\leq",
    "GREATER-THAN OR EQUAL TO": r"\geq",
    "NOT EQUAL TO": r"\neq",
    "ALMOST EQUAL TO": r"\approx",
    "PLUS-MINUS SIGN": r"\pm",
    "MINUS SIGN": "-",
    "MULTIPLICATION SIGN": r"\times",
    "DIVISION SIGN": r"\div",
    "MIDDLE DOT": r"\cdot",
    "INFINITY": r"\infty",
    "LEFTWARDS ARROW": r"\leftarrow",
    "RIGHTWARDS ARROW": r"\rightarrow",
    "DEGREE SIGN": r"^\circ",
    "SUPERSCRIPT TWO": "^2",
    "SUPERSCRIPT THREE": "^3",
}
_ACCENTS = {
    "COMBINING GRAVE ACCENT": "`",
    "COMBINING ACUTE ACCENT": "'",
    "COMBINING CIRCUMFLEX ACCENT": "^",
    "COMBINING TILDE": "~",
    "COMBINING MACRON": "=",
    "COMBINING BREVE": "u",
    "COMBINING DOT ABOVE": ".",
    "COMBINING DIAERESIS": '"',
    "COMBINING RING ABOVE": "r",
    "COMBINING DOUBLE ACUTE ACCENT": "H",
    "COMBINING CARON": "v",
    "COMBINING DOT BELOW": "d",
    "COMBINING CEDILLA": "c",
}


def _command(character: str) -> str | None:
    """Returns how LaTeX writes the character, or None if its own fonts lack it."""
    if character.isascii():
        return _SPECIAL.get(character, character)
    name = unicodedata.name(character, "")
    if name in _IN_TEXT:
        return f"{{{_IN_TEXT[name]}}}"
    if name in _IN_MATH:
        return f"${_IN_MATH[name]}$"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    accent = _ACCENTS.get(unicodedata.name(marks[0], "")) if len(marks) == 1 else None
    if not accent or not letter.isascii():
        return None
    loses_dot = letter in "ij" and accent not in "cd"
    return f"\\{accent}{{\\{letter}}}" if loses_dot else f"\\{accent}{{{letter}}}"


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", printable(text))


def with_code_points(text: str) -> str:
    """Writes what pdflatex has no letter for, such as Chinese, as `[U+6A21 U+578B]`."""
    parts = []
    for is_known, run in itertools.groupby(_composed(text), lambda x: bool(_command(x))):
        codes = (x if is_known else f"U+{ord(x):04X}" for x in run)
        parts.append("".join(codes) if is_known else f"[{' '.join(codes)}]")
    return "".join(parts)


def lacks_letters(text: str) -> bool:
    """Says whether the text has a character that plain pdflatex cannot set."""
    return not all(map(_command, _composed(text)))


def escape_latex(text: str) -> str:
    escaped = "".join(_command(each) or "" for each in with_code_points(text))
    # TeX joins two hyphens into a dash, and does the like with some punctuation.
    return re.sub(r"([-`'!?])(?=[-`'])", r"\1{}", escaped)
