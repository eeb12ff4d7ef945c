"""What the report says of each zone, and the headline over them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import isfinite, nan

import pandas as pd

from chla_cloud.job.zones import WHOLE_AREA
from chla_cloud.report.wording import capitalised, counted, day, figure, listed, months, percent, signed
from chla_cloud.stats.checks import Cause
from chla_cloud.store.result_reader import Results

RISING, FALLING, STABLE, INCONCLUSIVE, TOO_LITTLE = VERDICTS = (
    "rising",
    "falling",
    "stable",
    "inconclusive",
    "too little data",
)
ZONES_NAMED, NAMED_LETTERS = 3, 60  # in the headline, for each verdict
ZONES_FIRST = 6
SCUM_WORTH_SAYING = 0.005
# Why there is no firm verdict, by the `cause` of zone_trends.csv.
CAUSES: dict[str, str] = {
    Cause.SEASON: "the year as a whole is level, but not every part of it",
    Cause.NO_WATER: "too little of its water was seen clear",
    Cause.SHORT_RECORD: "the record is too short for a trend",
    Cause.NOISE: "the record is too short or too noisy to tell",
    Cause.MANY_ZONES: "among so many zones that may be chance",
    Cause.CANNOT_FOLLOW: "the satellite cannot follow change in this water",
    Cause.STEP: "a change of satellite or processing could explain that",
    Cause.GLINT: "a change in glint or haze could explain that",
    Cause.SEDIMENT: "a change in sediment could explain that",
    Cause.BLUE: "a drift in the blue band could explain that",
    Cause.WET_AREA: "a change in the wet area could explain that",
    Cause.UNLIKE_TRAINING: "the water often looks unlike any that the model learned from",
    Cause.SAMPLES: "the field samples disagree",
}


@dataclass(frozen=True)
class ZoneSummary:
    """A row of zone_trends.csv, with the zone's latest value. A column that the results lack takes its default."""

    name: str
    verdict: str
    reason: str
    cause: str = ""
    looks: str = ""
    rests_on: str = ""
    months: str = "all"
    moving_season: str = ""
    season_percent_per_year: float = nan
    percent_per_year: float = nan
    percent_low: float = nan
    percent_high: float = nan
    mapped_percent_per_year: float = nan
    field_percent_per_year: float = nan
    detectable_percent_per_year: float = nan
    p_value: float = nan
    q_value: float = nan
    water_km2: float = nan
    mean: float = nan
    min: float = nan
    max: float = nan
    p90: float = nan
    bloom_frequency: float = nan
    scum_frequency: float = nan
    trophic_state: str = ""
    latest: float = nan
    latest_day: str = ""
    dates: int = 0  # on which enough of it was seen

    @property
    def has_rate(self) -> bool:
        return isfinite(self.percent_per_year)

    @property
    def state(self) -> str:
        """Its level, in a sentence or two."""
        if not isfinite(self.mean):
            return ""
        if self.dates > 1:
            trophic = f" ({self.trophic_state})" if self.trophic_state else ""
            words = f"Chl-a averages {figure(self.mean, 2)} mg/m³{trophic}"
            words += f", and was {figure(self.latest, 2)} on {self.latest_day}."
        elif self.dates == 1:
            words = f"Chl-a was {figure(self.latest, 2)} mg/m³ on {self.latest_day}."
        else:
            words = f"Chl-a was {figure(self.mean, 2)} mg/m³ in the small part that was seen."
        if self.scum_frequency >= SCUM_WORTH_SAYING:
            words += f" Floating scum covered {percent(self.scum_frequency)} of the water seen."
        return words

    @property
    def grounds(self) -> str:
        """What the verdict rests on, or why there is none. It does not repeat the rate."""
        sentences = []
        if doubt := CAUSES.get(self.cause):
            looks_firm = self.looks in (RISING, FALLING, STABLE) and self.cause != Cause.CANNOT_FOLLOW
            if looks_firm:
                sentences.append(f"it looks {self.looks}, but {doubt}")
            elif self.cause == Cause.MANY_ZONES:
                sentences.append(f"it seems to change, but {doubt}")
            else:
                sentences.append(doubt)
        if self.rests_on == "samples":
            sentences.append("the verdict and the rate rest on the field samples alone")
        elif self.rests_on == "satellite and samples":
            sentences.append("this rests on both the satellite and the field samples")
        if self.moving_season:
            sentences.append(
                f"in {self.moving_season} it changes by {signed(self.season_percent_per_year)}% a year"
            )
        if self.has_rate and self.months not in ("all", "") and self.rests_on != "samples":
            sentences.append(f"only {self.months} could be judged")
        return " ".join(f"{capitalised(sentence)}." for sentence in sentences)

    @property
    def account(self) -> str:
        """Its level and the analysis's own reason, which has the figures."""
        reason = re.sub(r"(?<!\w)-(?=\d)", "−", self.reason)
        if self.verdict == TOO_LITTLE:
            return f"{self.state} {capitalised(reason)}.".strip()
        return f"{self.state} {capitalised(self.verdict)}: {reason}.".strip()


def summarise_zones(results: Results) -> list[ZoneSummary]:
    """Those that changed come first, the fastest at the top. The rest run from the most Chl-a to the least."""
    seen = results.zone_days.dropna(subset="mean").groupby("zone")
    latest = seen[["time", "mean"]].last()
    table = results.zone_trends.set_index("zone")
    table = table.assign(
        name=table.index, latest=latest["mean"], latest_day=latest.time.map(day), dates=seen.size()
    )
    seasons = {name: f"{name} ({months(numbers)})" for name, numbers in results.settings.seasons.items()}
    table["moving_season"] = table.moving_season.map(lambda name: seasons.get(name, name))
    words = [field.name for field in fields(ZoneSummary) if field.type is str]
    table = table.filter([field.name for field in fields(ZoneSummary)])
    table = table.fillna(dict.fromkeys(words, "") | {"dates": 0})

    def rank(zone: ZoneSummary) -> tuple[int, float]:
        size = abs(zone.percent_per_year) if zone.verdict in (RISING, FALLING) else zone.mean
        return VERDICTS.index(zone.verdict), -size if isfinite(size) else 0

    return sorted((ZoneSummary(**row) for row in table.to_dict("records")), key=rank)


def main_zones(zones: Sequence[ZoneSummary]) -> list[int]:
    """The numbers of those for the first screen. Falling zones keep two places, however many are rising."""
    falling = [number for number, zone in enumerate(zones) if zone.verdict == FALLING][:2]
    return sorted(list(dict.fromkeys([*falling, *range(len(zones))]))[:ZONES_FIRST])


def headline(zones: Sequence[ZoneSummary], days: pd.DatetimeIndex) -> list[str]:
    """The answer that the job can give, and then the rest.

    >>> zones = [ZoneSummary("A", RISING, ""), ZoneSummary("B", RISING, ""), ZoneSummary("C", INCONCLUSIVE, "")]
    >>> headline(zones, pd.DatetimeIndex(["2018", "2024"]))
    ['Chlorophyll-a is rising in A and B.', 'The record is inconclusive for C.']
    """
    if all(zone.verdict == TOO_LITTLE for zone in zones):
        if len(days) == 1:
            return [_levels(zones, days)]
        return [_levels(zones, days), "There is too little data for a trend."]
    places = {}
    for kind in (*VERDICTS, Cause.CANNOT_FOLLOW):
        if own := [zone.name for zone in zones if _kind(zone) == kind]:
            places[kind] = _called(own, len(zones))
    sentences = []
    if trends := [
        f"{verdict} in {places[verdict]}" for verdict in (RISING, FALLING, STABLE) if verdict in places
    ]:
        sentences.append(f"Chlorophyll-a is {listed(trends)}.")
    if Cause.CANNOT_FOLLOW in places:
        sentences.append(f"The satellite cannot follow change in {places[Cause.CANNOT_FOLLOW]}.")
    if INCONCLUSIVE in places:
        sentences.append(f"The record is inconclusive for {places[INCONCLUSIVE]}.")
    if TOO_LITTLE in places:
        sentences.append(f"There is too little data for a trend in {places[TOO_LITTLE]}.")
    return sentences


def _kind(zone: ZoneSummary) -> str:
    return (
        Cause.CANNOT_FOLLOW
        if zone.cause == Cause.CANNOT_FOLLOW and zone.verdict == INCONCLUSIVE
        else zone.verdict
    )


def _called(names: list[str], total: int) -> str:
    if total == 1 and names[0] in (WHOLE_AREA, "zone 1"):
        return "this water"
    if len(names) <= ZONES_NAMED and sum(map(len, names)) < NAMED_LETTERS:
        return listed(names)
    return counted(len(names), "zone")


def _levels(zones: Sequence[ZoneSummary], days: pd.DatetimeIndex) -> str:
    seen = [zone for zone in zones if isfinite(zone.mean)]
    if not seen:
        return "No water was seen clear."
    least, most = (figure(pick(zone.mean for zone in seen), 2) for pick in (min, max))
    span = least if least == most else f"{least} to {most}"
    where = _called([zone.name for zone in seen], len(zones))
    if len(days) == 1:
        return f"Chlorophyll-a was {span} mg/m³ in {where} on {day(days[0])}."
    return f"Chlorophyll-a averaged {span} mg/m³ in {where}."
