# The Hong Kong study: Sentinel-2 at 10 m. Its samples are of November 2021 to January 2022, and its maps of
# April and October 2022. One year is too short for a trend.
area: [113.8667, 22.15, 114.5, 22.6167]
dates: [2021-11-01, 2022-10-31]
sensor: sentinel-2
resolution: 10
output: out/hong-kong

# Without samples, the map is uncalibrated. The Environmental Protection Department publishes its own, with
# the stations in a file apart. With those, and the `cnn` extra:
# samples: {path: marine-water-quality.csv, stations: marine-stations.geojson}
# matchup: {days: 3}  # the study gives no window
# model: cnn-paper  # or `cnn`, which maps hundreds of times faster
