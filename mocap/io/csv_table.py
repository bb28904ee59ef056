"""Reading the small CSV tables that users type, or save from a spreadsheet."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from mocap.errors import InputError, require
from mocap.io.archives import File, read_file
from mocap.io.files import decode_text

MAX_HEADER_LINE = 50  # the last line searched for the header; titles and notes may precede it
MAX_MAGNITUDE = 1e9  # beyond any real time, angle or position, and too coarse in float32
_DELIMITERS = ",;\t| "
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|```")  # but not a spreadsheet's #DIV/0!
_GROUPED_NUMBER = re.compile(r"[+-]?\d{1,3}([,.' ])\d{3}(?!\1)[.,]\d+")  # 1,200.5 or 1.200,5
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")  # 1,200
_NAME_AND_UNIT = re.compile(r"[#\s]*([a-z]*)[\s_(\[]*(.*?)[\s)\]]*", re.S)  # speed (m/s)

# The accepted spellings of a column's unit. A text column has none.
Unit = tuple[str, ...]
SECONDS: Unit = ("s", "sec", "secs", "seconds")
METRES: Unit = ("m", "metres", "meters")
METRES_PER_SECOND: Unit = ("m/s", "mps", "m_s")
DEGREES: Unit = ("deg", "degrees", "°", "\udcb0")  # ° from Windows
TEXT: Unit = ()


class Row(NamedTuple):
    """One record of a table, with its cells by column name."""

    line: int  # counted from 1
    cells: dict[str, str]
    delimiter: str

    def get_text(self, name: str) -> str:
        """Return the cell in column `name`, or "" if the row has none."""
        return self.cells.get(name, "")

    def parse_number(self, name: str, empty: float | None = None) -> float:
        """Parse the cell in column `name`. An empty cell gives `empty`, or raises if it is None."""
        cell = self.get_text(name)
        label = f"line {self.line}: {name}"
        if not cell and empty is not None:
            return empty
        is_ambiguous = self.delimiter != ";" and _AMBIGUOUS_NUMBER.fullmatch(cell)
        require(not is_ambiguous, f"{label} {cell!r} is ambiguous; use a decimal point")
        value = _parse_decimal(cell)
        require(abs(value) < MAX_MAGNITUDE, f"{label} is {cell[:40]!r}, not a number")
        return value


class _Header(NamedTuple):
    line: int
    delimiter: str
    column_count: int
    columns: dict[str, int]
    units: dict[str, Unit]


def read_table(file: File, required: dict[str, Unit], optional: dict[str, Unit]) -> list[Row]:
    """Read the rows below a header that names the `required` columns. Ignore unknown columns."""
    text = unicodedata.normalize("NFKC", decode_text(read_file(file)))
    lines = io.StringIO(text.replace("\N{MINUS SIGN}", "-"), newline=None).readlines()
    header = _find_header(lines, required, optional)
    rows: list[Row] = []
    for line, cells in _iterate_records(lines, header):
        if not any(cells) or _COMMENT.match(cells[0]):
            continue
        extra_cells = cells[header.column_count :]
        require(not any(extra_cells), f"line {line}: more values than the header has columns")
        named_cells = _name_cells(cells, header)
        if rows or not _is_units_row(named_cells, header):
            rows.append(Row(line, named_cells, header.delimiter))
    require(rows, "has a header but no rows")
    return rows


def _iterate_records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each record below the header.

    A quoted cell may span lines. An unclosed quote would absorb the rows up to the next quote or
    the end of the file, so a quoted cell that contains a data row raises InputError.
    """
    body = [*lines[header.line :], "\n"]  # only an open quote joins this last line to another
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True)
    while (start := reader.line_num) < len(body) - 1:
        line = header.line + start + 1
        try:
            cells = next(reader)
        except csv.Error:  # raised for a cell of over 128 kB
            raise InputError(f"line {line}: a quote is not closed, or a cell is huge") from None
        continuation_lines = body[start + 1 : reader.line_num]
        is_closed = reader.line_num < len(body) and not any(
            _is_data_row(text, header) for text in continuation_lines
        )
        require(is_closed, f"line {line}: a quote is opened and not closed")
        yield line, [cell.strip() for cell in cells]


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _name_cells(cells: list[str], header: _Header) -> dict[str, str]:
    return {name: cells[column] for name, column in header.columns.items() if column < len(cells)}


def _is_data_row(line: str, header: _Header) -> bool:
    """Check whether `line`, parsed alone, has valid values in two columns, as every row does."""
    valid_count = 0
    for name, cell in _name_cells(_split_line(line, header.delimiter), header).items():
        value = cell.strip('" \n')
        is_numeric_column = bool(header.units[name])
        valid_count += not math.isnan(_parse_decimal(value)) if is_numeric_column else bool(value)
    return valid_count >= 2


def _is_units_row(cells: dict[str, str], header: _Header) -> bool:
    """Check whether `cells` hold only their columns' units, as a second header line does."""
    units = header.units
    return all(cell.strip("()[]-").lower() in ("", *units[name]) for name, cell in cells.items())


def _find_header(lines: list[str], required: dict[str, Unit], optional: dict[str, Unit]) -> _Header:
    """Find the first line and delimiter that yield a title for every `required` column."""
    for (line, text), delimiter in product(enumerate(lines[:MAX_HEADER_LINE], 1), _DELIMITERS):
        cells = _split_line(text.lower(), delimiter)
        titles = [_parse_title(cell) for cell in cells]
        if set(required) <= {name for name, _ in titles}:
            require("\n" not in cells[-1], f"line {line}: a quote is opened and not closed")
            units = required | optional
            columns = _index_columns(titles, units, line)
            return _Header(line, delimiter, len(cells), columns, units)
    raise InputError(f"found no header with the columns {','.join(required)}")


def _parse_title(title: str) -> tuple[str, str]:
    """Split a column title such as "speed (m/s)" into its name and unit."""
    match = _NAME_AND_UNIT.fullmatch(title)
    return (match[1], match[2]) if match else ("", "")


def _index_columns(
    titles: list[tuple[str, str]], known_units: dict[str, Unit], line: int
) -> dict[str, int]:
    """Map each known column's name to its index, checking the unit that its title states."""
    columns: dict[str, int] = {}
    for column, (name, unit) in enumerate(titles):
        if name in known_units:
            if (units := known_units[name]) and unit not in ("", *units):
                raise InputError(f"line {line}: {name} must be in {units[0]}, not {unit}")
            require(name not in columns, f"line {line}: column {name!r} is named twice")
            columns[name] = column
    return columns


def _parse_decimal(cell: str) -> float:
    """Parse a number with a decimal point or comma. Return NaN if `cell` is not one."""
    if grouped := _GROUPED_NUMBER.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
