"""Positions and times that are spread over several columns, such as degrees, minutes and a hemisphere."""

import re
from dataclasses import replace

import pandas as pd

from chla_cloud.field.layout import Layout
from chla_cloud.field.spelling import plain, words

HEMISPHERES = {"lat": {"n", "s", "north", "south"}, "lon": {"e", "w", "east", "west"}}
HALVES_OF_THE_DAY = {"am", "pm", "a.m.", "p.m."}


def join_split_cells(layout: Layout) -> Layout:
    """The layout in which each angle and time is whole in its first column. The others get the role `part`."""
    cells, parts = layout.sheet.cells.copy(deep=False), []
    for role in ("lat", "lon", "time"):
        for place in layout.places.get(role, [])[:1]:
            own = _halves_of_the_day(layout) if role == "time" else _parts_of_an_angle(layout, role, place)
            for part in own:
                texts = (
                    cells[part]
                    if role == "time"
                    else cells[part].str.replace(r"(?i)(?<=^[nsew])\w+", "", regex=True)
                )
                joined = (cells[place] + " " + texts).str.strip()
                cells[place] = pd.Series(joined.where(cells[place] != "", ""), dtype=object)
            parts += own
    return replace(layout, sheet=replace(layout.sheet, cells=cells), places=layout.places | {"part": parts})


def _holds_only(layout: Layout, place: int, codes: set[str]) -> bool:
    texts = {plain(text) for text in layout.sheet.cells[place].unique()[:100] if text}
    return bool(texts) and texts <= codes


def _halves_of_the_day(layout: Layout) -> list[int]:
    return [place for place in layout.unused() if _holds_only(layout, place, HALVES_OF_THE_DAY)][:1]


def _parts_of_an_angle(layout: Layout, role: str, degrees: int) -> list[int]:
    """Each either follows the part before it, or has the angle's name in its header."""
    titles = {place: words(layout.sheet.header[place]) for place in layout.unused()}
    parts = [degrees]
    if layout.sheet.cells[degrees].str.fullmatch(r"([+-]?\d{1,3})?").all():
        for unit in ("m|mins?|minutes?", "s|secs?|seconds?"):
            parts += [
                place
                for place, title in titles.items()
                if re.fullmatch(rf"{role}\w*? ?(dec\w* )?({unit})", title)
                or (place == parts[-1] + 1 and re.fullmatch(rf"(dec\w* )?({unit})", title))
            ][:1]
    hemispheres = [
        place
        for place, title in titles.items()
        if _holds_only(layout, place, HEMISPHERES[role])
        and (
            re.search(rf"\b({role}|hemi|n ?s$|e ?w$)", title)
            or (place == parts[-1] + 1 and re.fullmatch(r"(dir\w*)?", title))
        )
    ]
    return parts[1:] + hemispheres[:1]
