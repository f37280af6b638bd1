"""Excel's xlsx."""

import io
import warnings
import zipfile
from itertools import islice
from typing import Any

from robml.datasets.grid import Grid, Record
from robml.datasets.options import TableOptions
from robml.datasets.source import check_cells, check_size
from robml.errors import InputError, listed, suggest


def read_workbook(content: bytes, options: TableOptions) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, options.sheet)
            records = _records(sheet)
    except InputError:
        raise
    except Exception as error:
        # openpyxl lets the errors of its zip and XML parsers through.
        raise InputError(f"it is a zip file, but not a readable xlsx workbook ({error})") from None
    records = [record for record in records if record.line > options.skip_rows]
    return Grid(records, {"format": "xlsx", "sheet": sheet.title})


def _records(sheet: Any, most: int | None = None) -> list[Record]:
    sheet.reset_dimensions()  # some writers state wrong ones
    records = []
    width = 0
    for line, row in enumerate(islice(sheet.iter_rows(values_only=True), most), 1):
        cells = ["" if value is None else str(value).strip() for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            records.append(Record(line, cells))
        width = max(width, len(cells))
        check_cells(len(records) * width)
    return [Record(line, cells + [""] * (width - len(cells))) for line, cells in records]


def _choose_sheet(sheets: list[Any], stated: int | str | None) -> Any:
    titles = [sheet.title for sheet in sheets]
    if isinstance(stated, int) and -len(sheets) <= stated < len(sheets):
        return sheets[stated]
    if stated is not None:
        if stated not in titles:
            raise InputError(f"`sheet`: there is no sheet {stated!r}; {suggest(stated, titles)}")
        return sheets[titles.index(stated)]
    tables = [sheet for sheet in sheets if len(rows := _records(sheet, 100)) > 4 and len(rows[0].cells) > 1]
    if len(tables) > 1:
        raise InputError(f"sheets {listed(repr(sheet.title) for sheet in tables)} all hold tables; set `sheet`")
    return (tables or sheets)[0]
