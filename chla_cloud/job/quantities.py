"""What is particular to each quantity that is measured in the field and mapped."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Quantity:
    """A property of the water. Patterns are matched against lower-case words without accents."""

    name: str  # of its column in tables, and its variable in cubes
    label: str  # for people
    unit: str  # of every value that the package returns
    cf_name: str
    names: str  # a pattern for what agencies call it
    other_names: str  # a pattern for its relatives, whose names hold its own
    methods: tuple[
        tuple[str, int], ...
    ]  # patterns with a rank: of two results the higher is kept; others rank 3
    units: dict[str, float] = field(hash=False)  # factors to `unit`; "ug/l" stands for every mass per volume
    plausible: tuple[float, float]  # no single sample of natural water lies outside
    plausible_median: tuple[float, float]  # nor does the median of a survey
    rare_median: float  # a lower median is more often a wrong unit than real


CHLA = Quantity(
    name="chla",
    label="Chl-a",
    unit="mg/m3",
    cf_name="mass_concentration_of_chlorophyll_a_in_sea_water",
    names=r"(?<![a-z])t?(chl|chlf(?=a)|cphl|(ch?|k)loro(ph|f)[yi]ll?[aeis]?|chlor|chloro|klf)a?(?![a-z])|叶绿素|葉綠素",
    other_names=(
        r"\b(b|c\d?|d|divinyl|benthic|periphyton|attached|sediments?|bottom|pico\w*|nano\w*)\b"
        r"|\b(tsi|index)\b|(?<!0 )\b\d+ ?[uμ]m\b|^(ph|f)a?eo|素[bc]"
    ),
    methods=(
        ("probe|fluo|sonde|sensor|situ", 1),
        (r"uncorrected|\bunc\b|(not|non) corrected", 2),
        ("corrected|free of", 4),
        (r"\bpha?eo", 2),
    ),
    units={"ug/l": 1.0},
    plausible=(0.001, 20_000),
    plausible_median=(0.02, 1000),
    rare_median=0.1,
)
