"""A program that reads a workbook from its input, and prints each sheet and row as a line of JSON.

The library lays a sheet out in full, as far as its last cell, and ends the process if that does not fit.
So it runs apart from the job, and imports nothing of the package.
"""

import io
import json
import sys
import zipfile
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

MAX_MEMORY = 1500 * 2**20
ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merged = list[
    tuple[tuple[int, int], tuple[int, int]]
]  # the row and column of each range's first and last cell


def main(max_cells: int) -> None:
    content = sys.stdin.buffer.read()
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for about in book.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        is_hidden = about.visible != SheetVisibleEnum.Visible
        print(json.dumps({"sheet": about.name, "hidden": is_hidden}))
        if not is_hidden:
            max_cells -= print_rows(book, content, about.name, max_cells)


def print_rows(book: CalamineWorkbook, content: bytes, name: str, max_cells: int) -> int:
    """Print the number and cells of each row that has any, and return how many cells the sheet spans."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sorted(sheet.merged_cell_ranges or [], reverse=True)
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        merged = sorted(merged_in_ods(content, name), reverse=True)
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


def merged_in_ods(content: bytes, name: str) -> Merged:
    """The cells of a sheet that span several rows, which the library does not give for this format."""
    merged: Merged = []
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" not in archive.namelist() or b"rows-spanned" not in archive.read("content.xml"):
            return merged
        row = 0
        for _, element in ElementTree.iterparse(archive.open("content.xml")):
            if element.tag == f"{ODS}table-row":
                column = 0
                for cell in element:
                    if (rows := int(cell.get(f"{ODS}number-rows-spanned", 1))) > 1:
                        merged.append(((row, column), (row + rows - 1, column)))
                    column += int(cell.get(f"{ODS}number-columns-repeated", 1))
                row += int(element.get(f"{ODS}number-rows-repeated", 1))
                element.clear()
            elif element.tag == f"{ODS}table":
                if element.get(f"{ODS}name") == name:
                    return merged
                row, merged = 0, []
    return merged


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
