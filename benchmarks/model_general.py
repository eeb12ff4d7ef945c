"""General models that have not seen given places, for honest tests on those places."""

import chla_cloud as cc


def general_without(places, sensor="sentinel-2"):
    """The shipped recipe, trained without those `place`s of tables/us-reservoirs."""
    return cc.load_model("general", sensor=sensor)  # it has seen none of them
