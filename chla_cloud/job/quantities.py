"""What is particular to each quantity that is measured in the field and mapped."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quantity:
    """A property of the water."""

    name: str  # of its column in tables, and its variable in cubes
    label: str  # for people
    unit: str  # of every value that the package returns
    cf_name: str
    plausible: tuple[float, float]  # no single sample of natural water lies outside
    plausible_median: tuple[float, float]  # nor does the median of a survey


CHLA = Quantity(
    name="chla",
    label="Chl-a",
    unit="mg/m3",
    cf_name="mass_concentration_of_chlorophyll_a_in_sea_water",
    plausible=(0.001, 20_000),
    plausible_median=(0.02, 1000),
)
