# The Beibu Gulf study: Landsat 8 over the coast of Guangxi, on its 34 dates (path 125, row 45).
area: [107.95, 21.0, 109.8, 22.25]
dates: [2013-01-01, 2020-12-31]
sensor: landsat
output: out/beibu-gulf
zones: beibu-bays.geojson  # rough boxes of our own; the study does not publish its outlines
trend: {method: original}  # the study's test. It reports too many trends: `seasonal` is the sound one
scenes:
  include: [
    2013-11-02, 2013-12-04, 2013-12-20, 2014-01-05, 2014-01-21, 2014-06-14, 2014-08-01,
    2015-04-14, 2015-06-01, 2015-10-07, 2015-10-23, 2016-06-03, 2016-10-09, 2016-12-28,
    2017-02-14, 2017-03-02, 2017-10-28, 2018-02-01, 2018-06-09, 2018-07-11, 2018-09-29,
    2018-10-31, 2018-12-18, 2019-02-20, 2019-05-11, 2019-08-15, 2019-10-02, 2019-10-18,
    2019-12-05, 2020-02-23, 2020-04-27, 2020-09-02, 2020-11-05, 2020-12-07,
  ]

# The study's sonde readings are not public. Without samples, the map is uncalibrated. With yours:
# samples: beibu-samples.csv
# model: gbdt-paper
# training: {remove_outliers: true}
