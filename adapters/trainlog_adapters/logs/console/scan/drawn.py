"""Tables that are drawn on the console. Their rows and boxes become lines of `'name': value` fields."""

import re
from itertools import product

from ...scalars import NUMBER
from ...words import GRAMMAR, has_measure, words_in

_RULE = "|│┃║"
_MAX_CELLS = 1000
_STAMP = r"(?:\[?\d{4}-\d\d-\d\d[ T][\d:.,]++\]?(?:[^|│┃\n]{0,60}?(?:INFO\W{0,3}?[:\]>|-]\ |\ -\ )|\ ))?"
_VALUE = re.compile(
    rf"(?:{NUMBER}|\d[\d:,]*+(?:\.\d++)?)(?:\ ?/\ ?\d++|\ ?%|\ ?[A-Za-z]{{1,3}}(?:/[a-z]++)?)?|-++|N/A|None|No log"
)
_NAME = r"[^\W\d][^\s:=,|│┃'\"]*+(?::[.\d]++)?+"
_GAP = re.compile(rf"\s*+[{_RULE}]\s*+|\s\s++|\t")
_PADDED_UNIT = re.compile(r"(?<=\d) ++(?=(?:m?s|%)(?!\S))")
_BAR = re.compile(r": +\d++%.*+")
_DRAWN = re.compile(
    rf"""(?P<stamp>{_STAMP}+)(?P<cells>
        \s*+[{_RULE}](?!\ [A-Z]{{4,7}}\ ).*+
        | \s*+(?:{_NAME}(?:\ {_NAME}){{0,3}}(?:\s\s++|\t|\ [{_RULE}]\s++))?[-+]?\d[\w./%+-]*+[\s{_RULE}]++[-+]?[\dn].*+
        | \s*+(?:{_NAME}|\#)(?:[\s{_RULE}]++(?:{_NAME}|[^\w\s{_RULE}:=,.'\"-][^\s\d]*+))++[\s{_RULE}]*+(?::\ +\d++%.*+)?
    )$""",
    re.VERBOSE,
)
_BORDER = re.compile(r"\s*+(?:-{5}|[└╰╚])")
_FIRST_OF_A_HEADER = re.compile(r"(?i)\W*+(?:epoch|step|iter|round|episode)")


class Drawn:
    def __init__(self) -> None:
        self._headers: dict[tuple[int, bool], list[str]] = {}
        """The last header by its width and whether it opens with a counter. Two tables may take turns."""
        self._box: list[str] = []
        self._section = ""

    def rewritten(self, line: str) -> str:
        """The line as it is to be read. A box is empty line by line, and comes as a whole with its lower border."""
        drawn = _DRAWN.match(line)
        cells = _cells(drawn["cells"]) if drawn else []
        if drawn and drawn["cells"].lstrip()[0] in _RULE and self._adds_to_box(cells):
            return ""
        if self._box:
            box, self._box, self._section = self._box, [], ""
            if _BORDER.match(line):  # without it, a box may lack its step
                return " | ".join(box)
        fields = self._row(cells, drawn["cells"]) if drawn else None
        return drawn["stamp"] + fields if drawn and fields else line

    def _adds_to_box(self, cells: list[str]) -> bool:
        """A box has a name and a value in each row, and may have sections such as `train/`."""
        if len(cells) == 1 and cells[0].endswith("/"):
            self._section = cells[0]
        elif (
            len(cells) == 2
            and cells[0].lstrip("%# ")[:1].isalpha()
            and len(self._box) < _MAX_CELLS
            and _VALUE.fullmatch(cells[1])
        ):
            self._box.append(f"'{self._section}{cells[0]}': {cells[1]}")
        else:
            return bool(self._box) and len(cells) == 2
        return True

    def _row(self, cells: list[str], text: str) -> str | None:
        """None for a header, which is remembered, and for a line that fits none."""
        spaced = [word for cell in cells for word in cell.split()]
        if not any(map(_VALUE.fullmatch, spaced)):
            is_a_sentence = not GRAMMAR.isdisjoint(spaced) and len(cells) < 3
            counts = bool(_FIRST_OF_A_HEADER.match(text))
            for names in (spaced, cells) if counts or has_measure(words_in(text)) else (cells,):
                if (
                    any(map(str.isalpha, text))
                    and not is_a_sentence
                    and (len(cells) > 1 or counts)
                    and 1 < len(names) < _MAX_CELLS
                ):
                    self._headers[len(names), counts] = names
            return None
        for row in (cells, spaced):
            # A row may end in remarks such as `*` or `saved`, with or without a column of their own.
            count = next((at for at in range(len(row), 1, -1) if _VALUE.fullmatch(row[at - 1])), 0)
            counts = bool(_VALUE.fullmatch(row[0]))
            keys = product((len(row), count), (counts, not counts))
            header = next(filter(None, map(self._headers.get, keys)), None)
            is_mostly_values = count == len(row) or (2 * count > len(row) and counts)
            if header and is_mostly_values and all(map(_VALUE.fullmatch, row[1:count])):
                fields = [f"'{name}': {cell}" for name, cell in zip(header, row[:count], strict=False)]
                label = fields[0] if counts else f"{row[0]}:"
                bar = _BAR.search(text)
                return f"{label} " + " | ".join(fields[1:]) + (bar[0] if bar else "")
        return None


def _cells(text: str) -> list[str]:
    text = _PADDED_UNIT.sub("", _BAR.sub("", text).replace("**", "").strip())
    return [cell for cell in _GAP.split(text) if cell]
