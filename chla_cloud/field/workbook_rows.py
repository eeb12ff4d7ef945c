"""A program that reads a workbook from its input, and prints each sheet and row as a line of JSON.

The library lays a sheet out in full, as far as its last cell, and ends the process if that does not fit.
So it runs apart from the job, and imports nothing of the package.
"""

import io
import json
import sys

from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

MAX_MEMORY = 1500 * 2**20


def main(max_cells: int) -> None:
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    for about in book.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        is_hidden = about.visible != SheetVisibleEnum.Visible
        print(json.dumps({"sheet": about.name, "hidden": is_hidden}))
        if not is_hidden:
            max_cells -= print_rows(book, about.name, max_cells)


def print_rows(book: CalamineWorkbook, name: str, max_cells: int) -> int:
    """Print the number and cells of each row that has any, and return how many cells the sheet spans."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sorted(sheet.merged_cell_ranges or [], reverse=True)
    except MergedCellsNotSupported:  # in .ods
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.end is None:
        return 0
    height, width = sheet.end[0] + 1, sheet.end[1] + 1
    if height * width > max_cells:
        sys.exit(f"sheet {name} reaches row {height:,} and column {width:,}")
    spanning: dict[int, tuple[int, object]] = {}  # by column: a merged cell's last row, and its value
    for number, cells in enumerate(sheet.iter_rows()):
        row: list[object] = [*[""] * (width - len(cells)), *cells]
        # A station or date merged down several rows belongs to each of them.
        while merged and merged[-1][0][0] <= number:
            (_, column), (last, _) = merged.pop()
            if column < width:
                spanning[column] = last, row[column]
        if row.count("") < width:
            for column, (last, value) in spanning.items():
                if number <= last:
                    row[column] = value
            print(json.dumps([number + 1, *map(as_text, row)]))
    return height * width


def as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
        if not 0 < allowed < MAX_MEMORY:
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    main(int(sys.argv[1]))
