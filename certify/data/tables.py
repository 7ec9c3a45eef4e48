"""CSV files, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

from certify.data.attributes import folded
from certify.errors import InputError
from certify.files import read_text

_SEPARATORS = ",;\t|"
_ROWS_BEFORE_HEADER = 20
_HEAD = 60_000
_LOCAL_NUMBER = re.compile(r"-?(\d+,\d+|[1-9]\d{0,2}([.\xa0\u202f]\d{3}){1,2}(,\d+)?)")
# For each decimal mark, a cell that can only be a number with that mark.
_DECIMAL_MARKS = {
    ",": re.compile(r'(?m)(^|;)[ "-]*[\d.]+,\d+[ "]*(;|$)'),
    ".": re.compile(r'(?m)(^|;)[ "-]*(0\.\d+|\d+\.(\d\d?|\d{4,}))[ "]*(;|$)'),
}
_Row = tuple[int, dict[str, str]]


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[_Row]:
    """Read the rows below the header, skipping titles above it and empty rows.

    Args:
        path: The CSV file. Its separator is the one that reveals the required columns.
        required: The columns that must exist. Case and separators in their names do not matter.
        optional: Further columns that are returned under exactly these names, if they exist.

    Returns:
        The line number of each row, and its cells by column name.

    Raises:
        InputError: If a required column is missing, or if the rows do not fit the header.
    """
    text = read_text(path)
    separator, skipped = _find_header(path, text, required)
    known = {folded(name): name for name in (*required, *optional)}
    rows = islice(_rows(path, text, separator), skipped, None)
    header = [known.get(folded(cell), cell) for cell in next(rows)[1]]
    for name, count in Counter(map(folded, filter(None, header))).items():
        if count > 1:
            raise InputError(f"{path}: there are {count} columns named {name!r}")
    return _named_cells(path, rows, header)


def read_cells(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Read a table that has no header, and yield the line number and cells of each filled row."""
    text = read_text(path)
    first = next((line for line in text[:_HEAD].splitlines() if line.strip()), "")
    separator = next((mark for mark in ";,\t" if mark in first), " ")
    for line, cells in _rows(path, text, separator):
        while cells and not cells[-1]:
            cells.pop()
        if cells and cells[0] != "sep=":
            yield line, cells


def read_headless_table(path: Path, header: Sequence[str]) -> Iterator[_Row]:
    """Like `read_table`, for a file whose columns are known and not named."""
    return _named_cells(path, read_cells(path), header)


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    # Spreadsheets separate cells with semicolons where the decimal mark is a comma.
    marks = {
        mark for mark, sign in _DECIMAL_MARKS.items() if separator == ";" and sign.search(text)
    }
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            yield rows.line_num, [_plain(c, marks) for c in cells] if separator == ";" else cells
    except csv.Error as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}") from error


def _plain(cell: str, decimal_marks: set[str]) -> str:
    """Rewrite a number such as `1.200,5` as `1200.5`, given the decimal marks in its file."""
    if not _LOCAL_NUMBER.fullmatch(cell):
        return cell
    if cell.count(".") == 1 and "," not in cell:
        if decimal_marks == {"."}:
            return cell
        if decimal_marks != {","}:
            raise csv.Error(
                f"in {cell!r}, the point could mark decimals or thousands. Save the file "
                "without thousands separators, or with commas between the cells"
            )
    return re.sub(r"[.\s]", "", cell).replace(",", ".")


def _named_cells(
    path: Path, rows: Iterator[tuple[int, list[str]]], header: Sequence[str]
) -> Iterator[_Row]:
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: the row has {len(cells)} cells, but there are "
                f"{len(header)} columns. Put a value that contains the separator in double quotes"
            )
        if any(cells):
            named = dict(zip_longest(header, cells, fillvalue=""))
            named.pop("", None)
            yield line, named


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int]:
    """Return the separator, and the number of rows above the header."""
    wanted = set(map(folded, required))
    found = []
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text[:_HEAD]), delimiter=separator, skipinitialspace=True)
        found += [
            (index, -len(row), separator)
            for index, row in enumerate(islice(rows, _ROWS_BEFORE_HEADER))
            if wanted <= set(map(folded, row))
        ]
    if not found:
        first = text.strip().partition("\n")[0][:100]
        raise InputError(
            f"{path}: the header must name these columns: {', '.join(required)}. "
            f"The first line is {first!r}"
        )
    index, _, separator = min(found)
    return separator, index
