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
BRIGHT_WATER = 0.3
DULL_PLANTS, BLACK_PLANTS = 0.115, 0.06  # too dark for every scene of a folder, and for any one


class Rule(NamedTuple):
    """Reflectance is value * scale + offset."""

    scale: float
    offset: float


class Scaled(NamedTuple):
    export: Export
    rule: Rule
    bands: dict[str, Layer]  # with their scales and offsets
    spectra: Spectra

    @classmethod
    def by(cls, export: Export, rule: Rule) -> "Scaled":
        """Where the rule is the file's own, each band keeps its own tags."""
        green = export.bands["green"]
        is_own = rule == (green.scale, green.offset)
        bands = {
            band: layer if is_own and layer.scale else layer._replace(scale=rule.scale, offset=rule.offset)
            for band, layer in export.bands.items()
        }
        values = {
            band: own * (bands[band].scale or 1) + (bands[band].offset or 0)
            for band, own in export.sample.items()
        }
        return cls(export, rule, bands, Spectra(values))

    @property
    def darkest(self) -> float:
        return self.export.darkest * self.rule.scale + self.rule.offset


def scale_exports(exports: Sequence[Export], options: ExportOptions) -> list[Scaled]:
    stated = [_stated_rule(export) for export in exports]
    unstated = [export for export, rule in zip(exports, stated, strict=True) if rule is None]
    usual = _usual_rule(unstated, options) if unstated else Rule(1, 0)
    scenes = [
        Scaled.by(export, _with_options(export, rule or usual, options))
        for export, rule in zip(exports, stated, strict=True)
    ]
    for scene in scenes:
        if objection := _objection(scene):
            _refuse(scene, objection)
    _check_order([scene for scene in scenes if scene.export.is_stack])
    for scene in scenes:
        if (plants := plausibility.plant_brightness(scene.spectra)) < BLACK_PLANTS:
            _refuse(scene, f"its plants would have a reflectance of only {plants:.2g}")
    is_guessed = unstated or options.scale or options.offset
    if is_guessed and (objection := _objection_to_all(scenes, is_scale_given=bool(options.scale))):
        _refuse(scenes[0], objection)
    return scenes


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
    if first.sensor is LANDSAT or plausibility.too_bright(
        Scaled.by(first, Rule(ESA_SCALE, ESA_OFFSET)).spectra
    ):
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


def _objection(scene: Scaled) -> str | None:
    # Over water, Landsat's correction can take any band but swir16 far under zero.
    judged = ["swir16"] if scene.export.sensor is LANDSAT else ["green", "red", "nir", "nir08", "swir16"]
    if (low := plausibility.too_negative(scene.spectra, judged)) is not None:
        return f"its darkest pixels would have a reflectance of {low:.2f}, not near 0"
    if scene.darkest > RAISED[0] and plausibility.has_raised_floor(scene.spectra):
        return f"its darkest pixels would have a reflectance of {scene.darkest:.2f}, not near 0"
    return plausibility.too_bright(scene.spectra)


def _objection_to_all(scenes: Sequence[Scaled], *, is_scale_given: bool) -> str | None:
    """One scene may be all cloud, shade or ice, but not all of them."""
    darkest = min(scene.darkest for scene in scenes)
    plants = np.fmax.reduce([plausibility.plant_brightness(scene.spectra) for scene in scenes])
    water = np.fmin.reduce([plausibility.water_brightness(scene.spectra) for scene in scenes])
    if darkest > DARKEST:
        return f"its darkest pixels would have a reflectance of {darkest:.2f} or more, not near 0"
    if plants < DULL_PLANTS and is_scale_given:
        return f"its plants would have a reflectance of at most {plants:.2g}"
    land = np.fmax.reduce([plausibility.land_brightness(scene.spectra) for scene in scenes])
    if land < DULL_PLANTS and is_scale_given:
        return f"its land would have a reflectance of at most {land:.2g}"
    if water > BRIGHT_WATER:
        return f"its water would have a reflectance of {water:.2g} or more"
    return None


def _check_order(stacks: Sequence[Scaled]) -> None:
    """A bridge or a cloud's edge may fail one test in a small scene, but not two, nor in many scenes."""
    failed = [
        (scene.export, found) for scene in stacks if (found := plausibility.against_order(scene.spectra))
    ]
    for export, found in failed:
        if len(found) > 1 or 3 * len(failed) >= len(stacks):
            order = ", ".join(layer.label for layer in sorted(export.bands.values()))
            raise OptionNeeded(
                f"The bands of {export.path} cannot be in the order {order}: {found[0]} in much of the scene. "
                "Give their true order with --bands. Some programs sort them as text, with B11 before B2 and B8A last."
            )


def _refuse(scene: Scaled, objection: str) -> NoReturn:
    raise OptionNeeded(
        f"The scale {scene.rule.scale:g} and the offset {scene.rule.offset:g} do not fit {scene.export.path}: "
        f"{objection}. Check --scale and --offset, or move the file away.{_hint(scene.export)}"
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
        scene = Scaled.by(export, rule)
        if not (_objection(scene) or _objection_to_all([scene], is_scale_given=True)):
            scale = np.format_float_positional(rule.scale, 5, fractional=False, trim="-")
            return f" Its pixels fit --scale {scale} --offset {rule.offset:g}{remark}."
    return ""
