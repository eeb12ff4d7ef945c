"""What a file says of its values: their unit, whether they are logarithms, and which of them are valid."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from chla_cloud.errors import InputError
from chla_cloud.job.quantities import CHLA

UnitFactor = Callable[[str], float]  # what turns a plain unit into mg/m3; NaN if nothing does

NUMBER = r"(?:10(?:\^|\*\*)[-+]?\d+|10-\d+|\d*\.?\d+(?:e[-+]?\d+)?)"
LOGARITHM = re.compile(
    rf"(?P<times>{NUMBER})?\s*(?P<name>log_?(?:10|2|e)?|lg|ln|lb)(?: of)?\s*[(\[]?\s*(?P<re>re\b:?)?(?P<unit>.*?)[)\]]?"
)
BASES = {"log10": 10, "lg": 10, "loge": math.e, "ln": math.e, "log2": 2, "lb": 2}
SAYS_LOGARITHM = re.compile(r"(?<![a-z])(log(?:10|2|e|arithm\w*)?|ln|lg)(?![a-z])", re.IGNORECASE)
BAD_FLAG = re.compile(
    r"(?<![a-z])(bad|fail(ed|ure)?|invalid|suspect|questionable|doubtful|rejected|unusable|worst|poor|low_quality"
    r"|missing|no_?data|cloudy?|cld(ice)?|land|ice|(atm|prod|chl)fail|higlint)(?![a-z])",
    re.IGNORECASE,
)
UNDECLARED_FILL = (999, 999.9, 999.99, 9999, 9999.9)
OWN_SCALING = {"slope": 1, "scale": 1, "scaling_factor": 1, "intercept": 0, "offset": 0}  # and what is none
NEGATION = re.compile(r"^(no|not|non)_(?!data)|_free$", re.IGNORECASE)


@dataclass(frozen=True)
class Decoding:
    """From the values that xarray gives, which are unpacked and lack the declared fill, to mg/m3."""

    lowest: float
    highest: float
    unwritten: tuple[float, float]  # the range of NetCDF's own fill, where a file declares none
    codes: tuple[float, ...]  # that stand for land, cloud and the like
    base: float | None  # of the logarithm
    factor: float

    @classmethod
    def of(cls, values: xr.DataArray, unit_factor: UnitFactor) -> Self:
        base, factor = _unit(values, unit_factor)
        _refuse_own_scaling(values)
        return cls(*_valid_range(values), _unwritten(values), _codes(values, factor), base, factor)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        concentration = self.as_stated(block)
        # Fill that the file does not declare is zero, negative or huge, and as a logarithm it gives zero.
        is_real = (concentration > 1e-8) & (concentration <= CHLA.plausible[1])
        return np.where(is_real, concentration, np.float32(np.nan))

    def as_stated(self, block: np.ndarray) -> np.ndarray:
        """Also the values that no water has."""
        with np.errstate(over="ignore", invalid="ignore"):
            valid = (block >= self.lowest) & (block <= self.highest)
            valid &= ~((block >= self.unwritten[0]) & (block <= self.unwritten[1]))
            linear = block if self.base is None else np.power(self.base, block, dtype="float64")
            concentration = (linear * self.factor).astype("float32")
        for code in self.codes:
            valid &= (block < code - 1e-6 * abs(code)) | (block > code + 1e-6 * abs(code))
        return np.where(valid, concentration, np.float32(np.nan))


def flagged_bad(flags: xr.DataArray) -> xr.DataArray:
    """Where a CF flag variable says that the value beside it is not to be used."""
    meanings = str(flags.attrs["flag_meanings"]).split()
    masks, codes = (_flag_numbers(flags, name, len(meanings)) for name in ("flag_masks", "flag_values"))
    stored, bad = flags.fillna(0).astype("int64"), xr.zeros_like(flags, bool)
    for meaning, mask, code in zip(meanings, masks, codes, strict=True):
        if meaning in bad_meanings(flags):
            bits = stored if mask is None else stored & mask
            bad |= bits != 0 if code is None else bits == code
    return bad & flags.notnull()


def bad_meanings(flags: xr.DataArray) -> list[str]:
    if not flags.attrs.keys() & {"flag_masks", "flag_values"}:
        return []
    meanings = str(flags.attrs.get("flag_meanings", "")).split()
    return [meaning for meaning in meanings if BAD_FLAG.search(meaning) and not NEGATION.search(meaning)]


def _flag_numbers(flags: xr.DataArray, name: str, count: int) -> list[int] | list[None]:
    if name not in flags.attrs:
        return [None] * count
    numbers = [int(number) for number in _numbers(flags.attrs[name])]
    if len(numbers) != count:
        raise InputError(
            f"{flags.name} has {count} flag_meanings but {len(numbers)} {name}. Mend its attributes."
        )
    return numbers


def _numbers(attribute: object) -> np.ndarray:
    """Some writers put a list of numbers into one text."""
    if isinstance(attribute, str):
        return np.array(re.findall(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?", attribute), float)
    return np.ravel(np.asarray(attribute))


def _unit(values: xr.DataArray, unit_factor: UnitFactor) -> tuple[float | None, float]:
    stated = str(values.attrs.get("units", values.attrs.get("unit", "mg m-3")))
    unit, base = stated.strip().lower(), None
    if found := LOGARITHM.fullmatch(unit):
        # A bare "log" is to base 10 in UDUNITS' own spelling, and anybody's guess otherwise.
        base = 10 if found["name"] == "log" and found["re"] else BASES.get(found["name"].replace("_", ""))
        base = base and base ** _number(found["times"])
        unit = found["unit"].strip()
    descriptions = [stated, str(values.name), str(values.attrs.get("scaling", ""))]
    descriptions += re.findall(
        r"^\W*(?:natural |base.10 )?\w+|\(\w+\)", str(values.attrs.get("long_name", ""))
    )
    if base is None and any(map(SAYS_LOGARITHM.search, descriptions)):
        raise InputError(
            f"{values.name} seems to hold logarithms, but its unit, '{stated}', does not give their base. "
            "Set its units to log10(mg m-3) or ln(mg m-3), or convert it."
        )
    times = re.match(rf"{NUMBER}(?![\d/])", unit)
    factor = _number(times and times[0]) * unit_factor(unit[times.end() :].lstrip(" .*") if times else unit)
    if not factor > 0:
        raise InputError(f"{values.name} is in '{stated}', which is no concentration. Convert it to mg m-3.")
    return base, factor


def _number(text: str | None) -> float:
    return float(re.sub(r"^10(\^|\*\*|(?=-))", "1e", text or "1"))


def _valid_range(values: xr.DataArray) -> tuple[float, float]:
    """CF states it in packed values, but many a file that packs into whole numbers states it unpacked, as floats."""
    ends = dict(zip((-1, 1), _numbers(values.attrs.get("valid_range", [])), strict=False))
    for side, name in ((-1, "valid_min"), (1, "valid_max")):
        if name in values.attrs:
            ends[side] = _numbers(values.attrs[name])[0]
    stored = np.dtype(values.encoding.get("dtype", values.dtype))
    limits = []
    for side in (-1, 1):
        end = ends.get(side, np.float64(side * np.inf))
        if stored.kind != "f" and end.dtype.kind != "f":
            is_wrapped = str(values.encoding.get("_Unsigned")).lower() == "true" and end < 0
            limits.append(
                _unpacked(values, int(end) + (256**stored.itemsize if is_wrapped else 0) + side / 2)
            )
        else:
            limit = float(end) + side * abs(float(end)) * 1e-6  # for single precision
            limits.append(_unpacked(values, limit) if stored.kind == "f" else limit)
    return min(limits), max(limits)


def _unwritten(values: xr.DataArray) -> tuple[float, float]:
    stored = np.dtype(values.encoding.get("dtype", values.dtype))
    if stored.kind not in "iu" or stored.itemsize == 1 or values.encoding.get("_FillValue") is not None:
        return math.nan, math.nan
    fill = float(default_fillvals[stored.str[1:]])
    one, other = (_unpacked(values, fill + half) for half in (-0.5, 0.5))
    return min(one, other), max(one, other)


def _codes(values: xr.DataArray, factor: float) -> tuple[float, ...]:
    """The variable's own flag values, a fill that is written as text, and the usual ones of mg/m3."""
    stated = list(_numbers(values.attrs.get("flag_values", [])))
    for name in ("missing_value", "fill_value", "nodata", "NoData", "nodata_value", "bad_value"):
        stated += list(_numbers((values.encoding | values.attrs).get(name, [])))
    codes = [_unpacked(values, float(code)) for code in stated if np.isfinite(code)]
    return (*codes, *(UNDECLARED_FILL if factor == 1 else ()))


def _refuse_own_scaling(values: xr.DataArray) -> None:
    """Products differ in how such attributes are applied, and some keep them after they were."""
    stored = np.dtype(values.encoding.get("dtype", values.dtype))
    if stored.kind == "f" or values.encoding.keys() & {"scale_factor", "add_offset"}:
        return
    for name, stated in values.attrs.items():
        if name.lower() in OWN_SCALING and (_numbers(stated) != OWN_SCALING[name.lower()]).any():
            raise InputError(
                f"{values.name} holds whole numbers and has {name} = {stated}, which CF does not define. "
                "State its packing as scale_factor and add_offset, or convert it."
            )


def _unpacked(values: xr.DataArray, packed: float) -> float:
    return packed * float(values.encoding.get("scale_factor", 1)) + float(
        values.encoding.get("add_offset", 0)
    )
