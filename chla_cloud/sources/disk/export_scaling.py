"""How each exported scene's numbers become reflectance: by the options, its tags or its name, if its pixels agree."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import LANDSAT
from chla_cloud.sources.disk import plausibility
from chla_cloud.sources.disk.export_scenes import Export
from chla_cloud.sources.disk.names import BROWSER, HLS
from chla_cloud.sources.disk.options import ExportOptions, OptionNeeded
from chla_cloud.sources.disk.plausibility import Spectra
from chla_cloud.sources.disk.stac_items import Layer

ESA_SCALE, ESA_OFFSET = 1e-4, -0.1
BROWSER_SCALE = 1 / 65535
DARKEST = 0.07  # the darkest water or shade lies under this
RAISED = (0.08, 0.15)  # and between these with ESA's offset
DULL_PLANTS, BLACK_PLANTS = 0.12, 0.06  # too dark for every scene of a folder, and for any one


class Rule(NamedTuple):
    """Reflectance is value * scale + offset."""

    scale: float
    offset: float


def scale_exports(exports: Sequence[Export], options: ExportOptions) -> list[dict[str, Layer]]:
    """Each scene's bands, with their scales and offsets."""
    stated = [_stated_rule(export) for export in exports]
    unstated = [export for export, rule in zip(exports, stated, strict=True) if rule is None]
    usual = _usual_rule(unstated, options) if unstated else None
    scaled, plants, darkest = [], [], []
    for export, own in zip(exports, stated, strict=True):
        base = own or usual
        assert base is not None
        rule = _with_options(export, base, options)
        layers = {
            band: layer
            if rule == own and layer.scale
            else layer._replace(scale=rule.scale, offset=rule.offset)
            for band, layer in export.bands.items()
        }
        spectra = export.spectra(layers)
        _check_scene(export, rule, spectra)
        scaled.append(layers)
        plants.append((plausibility.plant_brightness(spectra), export, rule))
        darkest.append((export.darkest * rule.scale + rule.offset, export, rule))

    # One scene may be all cloud or all shade, but not all of them.
    lowest, export, rule = min(darkest, key=lambda entry: entry[0])
    if lowest > DARKEST and (unstated or options.scale or options.offset):
        _refuse(export, rule, f"its darkest pixels would have a reflectance of {lowest:.2f}, not near 0")
    if known := [entry for entry in plants if not math.isnan(entry[0])]:
        highest, export, rule = max(known, key=lambda entry: entry[0])
        if highest < DULL_PLANTS and options.scale:
            _refuse(export, rule, f"its plants would have a reflectance of only {highest:.2g}")
    return scaled


def _stated_rule(export: Export) -> Rule | None:
    green = export.bands["green"]
    if green.scale is not None:
        return Rule(green.scale, green.offset or 0.0)
    if BROWSER.search(green.path.name):
        return Rule(1.0 if export.holds_fractions else BROWSER_SCALE, 0.0)
    if export.holds_fractions:
        return None
    if HLS.search(export.name) or re.search("harmoni[sz]ed", export.name, re.IGNORECASE):
        return Rule(ESA_SCALE, 0.0)
    if export.sensor is LANDSAT and export.darkest > 4000:
        return Rule(2.75e-5, -0.2)  # Collection 2, in which no reflectance is 7273
    if baseline := re.search(r"MSIL2A_\w+_N0(\d)\d\d_", export.name):
        return Rule(ESA_SCALE, ESA_OFFSET if int(baseline[1]) >= 4 else 0.0)
    return None


def _usual_rule(exports: Sequence[Export], options: ExportOptions) -> Rule:
    """For the scenes that state none. It asks for what the options must still say."""
    fractions = [export for export in exports if export.holds_fractions]
    whole = [export for export in exports if not export.holds_fractions]
    if fractions and whole:
        raise InputError(
            f"{fractions[0].path} holds reflectance, and {whole[0].path} stored numbers. They come from different "
            "processors, which one record must not mix. Index one folder of them."
        )
    first = exports[0]
    if fractions:
        if options.scale is None and max(export.brightest for export in exports) < 1 / math.pi:  # as Rrs is
            raise OptionNeeded(
                f"{first.path} does not say what it holds. Give --scale 1 for reflectance, or --scale 3.1416 for Rrs."
            )
        return Rule(1.0, 0.0)
    if options.offset is not None and (options.scale or first.sensor is not LANDSAT):
        return Rule(ESA_SCALE, 0.0)
    if first.sensor is LANDSAT or plausibility.too_bright(_spectra(first, Rule(ESA_SCALE, ESA_OFFSET))):
        remedy = f"Give --scale and --offset.{_hint(first)}"
    else:
        darkest = min(export.darkest for export in exports)
        remedy = (
            "Give --offset -0.1 if they hold ESA's added 1000, as products since 2022 do; --offset 0 if not, "
            "as Earth Engine's HARMONIZED ones; or --offset auto to let each scene's pixels decide. "
            f"The darkest are {darkest:.0f}, as in files {'with' if darkest >= 800 else 'without'} it. "
            "The scale is 0.0001 unless you give --scale."
        )
    raise OptionNeeded(f"{first.path} does not say how its numbers become reflectance. {remedy}")


def _with_options(export: Export, rule: Rule, options: ExportOptions) -> Rule:
    scale = options.scale or rule.scale
    if options.offset is None:
        return Rule(scale, rule.offset)
    if options.offset != "auto":
        is_in_stored_numbers = abs(options.offset) > 1
        unit = ESA_SCALE if export.holds_fractions else scale
        return Rule(scale, round(options.offset * unit, 9) if is_in_stored_numbers else options.offset)
    if export.sensor is LANDSAT or scale not in (ESA_SCALE, 1):
        return Rule(scale, rule.offset)  # only ESA's offset comes and goes
    return Rule(scale, ESA_OFFSET if RAISED[0] <= export.darkest * scale < RAISED[1] else 0.0)


def _check_scene(export: Export, rule: Rule, spectra: Spectra) -> None:
    if objection := _objection(export, rule, spectra):
        _refuse(export, rule, objection)
    if export.is_stack and (impossible := plausibility.ruled_out_order(spectra)):
        order = ", ".join(
            layer.label for layer in sorted(export.bands.values(), key=lambda layer: layer.number)
        )
        raise OptionNeeded(
            f"The bands of {export.path} cannot be in the order {order}: {impossible} in much of the scene. "
            "Give their true order with --bands. Some programs sort them as text, with B11 before B2 and B8A last."
        )
    if (plants := plausibility.plant_brightness(spectra)) < BLACK_PLANTS:
        _refuse(export, rule, f"its plants would have a reflectance of only {plants:.2g}")


def _objection(export: Export, rule: Rule, spectra: Spectra) -> str | None:
    darkest = export.darkest * rule.scale + rule.offset
    if (low := plausibility.too_negative(spectra)) is not None:
        return f"its darkest pixels would have a reflectance of {low:.2f}, not near 0"
    if darkest > RAISED[0] and plausibility.has_raised_floor(spectra):
        return f"its darkest pixels would have a reflectance of {darkest:.2f}, not near 0"
    return plausibility.too_bright(spectra)


def _refuse(export: Export, rule: Rule, objection: str) -> NoReturn:
    raise OptionNeeded(
        f"The scale {rule.scale:g} and the offset {rule.offset:g} do not fit {export.path}: {objection}. "
        f"Check --scale and --offset.{_hint(export)}"
    )


def _hint(export: Export) -> str:
    """The first of the usual rules that fits the scene's pixels."""
    if export.holds_fractions:
        usual = {Rule(1, 0): "", Rule(1, ESA_OFFSET): "", Rule(math.pi, 0): ", as Rrs does"}
    else:
        mixed = "; --offset auto suits a folder in which only some files hold ESA's added 1000"
        usual = {Rule(ESA_SCALE, 0): mixed, Rule(ESA_SCALE, ESA_OFFSET): mixed}
        usual[Rule(BROWSER_SCALE, 0)] = ", as Copernicus Browser's 16-bit files do"
    for rule, remark in usual.items():
        spectra = _spectra(export, rule)
        is_dark_enough = export.darkest * rule.scale + rule.offset < DARKEST
        is_dull = plausibility.plant_brightness(spectra) < DULL_PLANTS
        if is_dark_enough and not is_dull and not _objection(export, rule, spectra):
            scale = np.format_float_positional(rule.scale, 5, fractional=False, trim="-")
            return f" Its pixels fit --scale {scale} --offset {rule.offset:g}{remark}."
    return ""


def _spectra(export: Export, rule: Rule) -> Spectra:
    return export.spectra({band: Layer(export.path, 1, rule.scale, rule.offset) for band in export.bands})
