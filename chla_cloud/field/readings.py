"""One table's rows, sifted down to surface Chl-a readings in mg/m3."""

from collections import Counter

import numpy as np
import pandas as pd

from chla_cloud.field.columns import Layout, chla_rank
from chla_cloud.field.values import decimal_mark, depth_of, each, metres_per, quantities, unit_factor, unit_in

BAD_FLAG = (
    r"(?i)\b(?:bad|rejected|invalid|suspect|fail(?:ed)?|faux|mauvais|douteux|blank)\b|(?:^|;)[R34](?:;|$)"
)
BELOW_LIMIT = r"(?i)^<(?!.?\d+>)|not detected|non.?detect|below|(?:^|;)(?:U|ND|N\.D\.|BDL|BQL|LOD|LOQ)(?:;|$)"
ABOVE_RANGE = r"(?i)^>|above"
OVERSHOOT = 1e-9  # 200 cm is within 2 m, whatever the rounding


class Sieve:
    """The rows still kept, and a count of the others by the first reason that applied."""

    def __init__(self, rows: pd.Index, left_out: Counter[str]) -> None:
        self.rows = rows
        self.left_out = left_out

    def drop(self, reason: str, unwanted: pd.Series) -> None:
        mask = unwanted.loc[self.rows].to_numpy(dtype=bool)
        self.left_out[reason] += int(mask.sum())
        self.rows = self.rows[~mask]


def surface_readings(layout: Layout, sieve: Sieve, unit: str | None, max_depth: float) -> pd.DataFrame:
    """`chla`, `censored`, `depth`, the method's `rank` and `unit_assumed` for the rows that pass."""
    ranks = each(layout.text("parameter"), chla_rank if layout.places["parameter"] else lambda _: 1, int)
    sieve.drop("other pigments or parameters", ranks == 0)

    depths = _depths(layout, sieve.rows)
    layers = each(layout.text("layer")[sieve.rows], depth_of, float)
    sieve.drop("other depths", (depths > max_depth + OVERSHOOT) | (layers == np.inf))
    sieve.drop("other depths", depths.isna() & (layers > max_depth) & (layers < np.inf))
    sieve.drop("bad quality flag", _flagged(layout, sieve.rows, BAD_FLAG))

    rows = sieve.rows
    texts = layout.text("chla")[rows]
    mark = decimal_mark(texts, layout.text("lat"), layout.text("lon"), layout.text("depth"))
    values = quantities(texts, mark)
    censored = (values["sign"] == "<") | texts.str.contains(BELOW_LIMIT) | _flagged(layout, rows, BELOW_LIMIT)
    for flags in layout.every("quality"):
        if str(flags.name).lower().endswith("censored"):
            censored |= flags[rows].str.lower().isin(["true", "yes", "y", "1"])
    at_limit = censored & ~(values["number"] > 0)
    limits = quantities(layout.text("limit")[rows].where(at_limit, ""), mark)
    numbers = values["number"].mask(at_limit, limits["number"])
    sieve.drop("below an unstated detection limit", censored & ~(numbers > 0))
    sieve.drop("no value", numbers.isna())
    sieve.drop("above the method's range", (values["sign"] == ">") | _flagged(layout, rows, ABOVE_RANGE))

    units = pd.Series(unit_in(layout.header("chla")) or unit or "", rows, dtype=object)
    for stated in (
        each(layout.text("parameter")[rows], unit_in),
        layout.text("unit")[rows],
        values["unit"],
        layout.text("limit_unit")[rows].where(at_limit, ""),
    ):
        units = stated.where(stated != "", units)
    # A blank among stated units is unknown; a table that states none is taken to use the usual one.
    unit_assumed = bool((units == "").all())
    factors = each(units, lambda text: 1.0 if unit_assumed else unit_factor(text), float)
    sieve.drop("no unit", factors.isna() & (units == ""))
    sieve.drop("other units", factors.isna())
    sieve.drop("zero or negative", numbers <= 0)
    readings = pd.DataFrame({"chla": (numbers * factors).round(9), "censored": censored.astype(bool)})
    return readings.assign(depth=depths, rank=ranks, unit_assumed=unit_assumed).loc[sieve.rows]


def _flagged(layout: Layout, rows: pd.Index, pattern: str) -> pd.Series:
    flagged = pd.Series(False, rows)
    for flags in layout.every("quality"):
        flagged |= flags[rows].str.contains(pattern).astype(bool)
    return flagged


def _depths(layout: Layout, rows: pd.Index) -> pd.Series:
    """Metres, from the first depth column that a row fills. The last is an integrated sample's lower end."""
    depths = pd.Series(np.nan, rows)
    units = layout.every("depth_unit")
    for position, texts in enumerate(layout.every("depth")):
        scale = metres_per(str(texts.name))
        if units:
            scale = each(units[min(position, len(units) - 1)][rows], metres_per, float)
        depths = depths.fillna(each(texts[rows], depth_of, float) * scale)
    return depths
