"""Workbooks, read as the cells that a person sees in them."""

import io
import zipfile
from collections.abc import Collection
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from bnads.core.errors import InputError, listed
from bnads.logs.tables.frames import frame_batches
from bnads.logs.tables.table import HEAD_ROWS, TITLE_ROWS, Table, find_header, numbered

_DAY_ZERO = r"^1899-12-3[01] "  # how the library dates a cell that holds only a time of day
_ERRORS = {
    "Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!",
    "Ref": "#REF!",
}  # fmt: skip


def open_workbook(path: Path, name: str, known: Collection[str]) -> Table:
    """The visible sheet whose header names most of the `known` columns."""
    content = path.read_bytes()
    book = fastexcel.read_excel(content)
    every = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
        for sheet in book.sheet_names
    )
    sheets = [sheet for sheet in every if sheet.visible == "visible" and sheet.height]
    if not sheets:
        raise InputError(f"{name} is empty, or its sheets are hidden. Export it again.")
    merged = _merged_ranges(content)
    grids = {sheet.name: _grid(sheet, merged.get(sheet.name, [])) for sheet in sheets}
    headers = {s: find_header(grid.head(TITLE_ROWS).rows(), known) for s, grid in grids.items()}
    sheet = max(headers, key=lambda sheet: headers[sheet].fit)
    alike = [other for other in headers if headers[other].fit == headers[sheet].fit]
    if len(alike) > 1:
        raise InputError(f"{name}: the sheets {listed(alike)} all fit. Save each as its own file.")
    index = headers[sheet].row
    header = tuple(cell or "" for cell in grids[sheet].row(index))
    rows = grids[sheet].slice(index + 1)
    batches = partial(frame_batches, rows, index + 2)
    head = numbered(rows.head(HEAD_ROWS), index + 2)
    notes = (f"Of {name}, only the sheet {sheet!r} was read.",) * (len(book.sheet_names) > 1)
    return Table(name, header, batches, head, rows.height, exported=True, notes=notes)


Range = tuple[int, int, int, int]  # left, top, right and bottom, from 1


def _grid(sheet: fastexcel.ExcelSheet, merged: list[Range]) -> pl.DataFrame:
    """A sheet's cells as text, with errors spelt out and merged cells repeated."""
    cells, errors = sheet.to_arrow_with_errors()
    grid = pl.DataFrame(cells).select(pl.all().str.replace(_DAY_ZERO, ""))
    if not merged and not errors:
        return grid
    columns = [cells.to_list() for cells in grid]
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        spelt = (text for kind, text in _ERRORS.items() if f"Error({kind})" in error.detail)
        columns[column][row] = next(spelt, "#VALUE!")
    first = sheet.selected_columns[0].absolute_index + 1
    for left, top, right, bottom in merged:
        # A title or a footer that spans the sheet is still one cell.
        if (
            first <= left < first + grid.width
            and top <= grid.height
            and (bottom > top or left > first)
        ):
            value, rows = columns[left - first][top - 1], min(bottom, grid.height) - top + 1
            for texts in columns[left - first : right - first + 1]:
                texts[top - 1 : bottom] = [value] * rows
    return pl.DataFrame(columns, schema=grid.schema, orient="col")


def _merged_ranges(content: bytes) -> dict[str, list[Range]]:
    """By sheet. Only openpyxl tells, and it is slow, so it is asked only if there are any."""
    file = io.BytesIO(content)
    if not zipfile.is_zipfile(file):
        return {}
    with zipfile.ZipFile(file) as parts:
        if not any(b"mergeCell " in parts.read(part) for part in parts.namelist()):
            return {}
    import openpyxl

    sheets = openpyxl.load_workbook(file).worksheets
    return {sheet.title: [cells.bounds for cells in sheet.merged_cells.ranges] for sheet in sheets}
