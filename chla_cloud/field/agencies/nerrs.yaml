# The System-Wide Monitoring Program of the US estuarine reserves: nutrients and sondes.
# Give its sampling_stations.csv, or a table of your own, as `stations`.
name: NERRS
recognised_by: [isSWMP, F_CHLA_N, F_ChlFluor, NERR Site ID]
columns:
  station: [StationCode]
  date: [DateTimeStamp]
  depth: [Depth]
units: {chla: ug/L}
dayfirst: false
west: true
flags:
  # The number is the verdict. Codes in brackets only give its reasons.
  good: [<0>, <2>, <3>, <4>, <5>, 0, 2, 3, 4, 5, "[*]", "(*)"]
  bad: [<-3>, <-2>, <-1>, <1>, -3, -2, -1, 1]
  below: [<-4>, -4]
  above: [<-5>, -5]
ignore: [F_Record, cDepth, Level, cLevel, Historical, ProvisionalPlus]
