"""Boxes round the water of a tile, so that the land between its lakes costs nothing."""

import numpy as np

from chla_cloud.imagery.grid import Window

STEP = 8  # pixels; the edges of boxes are multiples of it
BOX_COST = 200**2  # one more box costs as much as so many more pixels
HALO = 16  # pixels, about: what the masks read round each box
LONGEST_WHOLE = 256 // STEP  # a longer box is tried in halves, even if no gap runs through it


def boxes_round(wanted: np.ndarray, tile: Window) -> list[Window]:
    """Boxes that hold each wanted pixel of a tile once."""
    height, width = wanted.shape
    padded = np.pad(wanted, ((0, -height % STEP), (0, -width % STEP)))
    occupied = np.asarray(padded.view("uint64").reshape(len(padded) // STEP, STEP, -1).any(axis=1))
    if not occupied.any():
        return []
    boxes = _cut(occupied, _trimmed(occupied, Window(0, 0, *occupied.shape)))
    in_pixels = (Window(*(edge * STEP for edge in box)) for box in boxes)
    return sorted(box.shifted(tile.top, tile.left).overlap(tile) for box in in_pixels)


def _cut(occupied: np.ndarray, box: Window) -> list[Window]:
    """Cut along the widest empty line, again and again, and keep the cuts that pay."""
    part = occupied[box.slices]
    rows, columns = np.flatnonzero(part.any(axis=1)), np.flatnonzero(part.any(axis=0))
    row_gap, column_gap = np.diff(rows).max(initial=1), np.diff(columns).max(initial=1)
    if row_gap > 1 or column_gap > 1:
        between_rows = row_gap >= column_gap
        lines = rows if between_rows else columns
        at = int(lines[np.diff(lines).argmax()]) + 1
    elif max(box.shape) > LONGEST_WHOLE and not part.all():
        between_rows, at = box.shape[0] >= box.shape[1], max(box.shape) // 2
    else:
        return [box]
    if between_rows:
        halves = box._replace(bottom=box.top + at), box._replace(top=box.top + at)
    else:
        halves = box._replace(right=box.left + at), box._replace(left=box.left + at)
    parts = [own for half in halves for own in _cut(occupied, _trimmed(occupied, half))]
    return parts if sum(map(_cost, parts)) < _cost(box) else [box]


def _trimmed(occupied: np.ndarray, box: Window) -> Window:
    part = occupied[box.slices]
    rows, columns = np.flatnonzero(part.any(axis=1)).tolist(), np.flatnonzero(part.any(axis=0)).tolist()
    return Window(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1).shifted(box.top, box.left)


def _cost(box: Window) -> int:
    return BOX_COST + box.padded(HALO // STEP).size * STEP**2
