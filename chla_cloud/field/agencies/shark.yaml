# Sweden's SHARK, with internal, English, Swedish or short headers, in rows or in columns.
name: SHARK
recognised_by: [sample_latitude_dd, Provets latitud, LATIT_DD]
columns:
  station: [station_name, Stationsnamn, reported_station_name, STATN]
  date: [sample_date, visit_date, Sampling date, Provtagningsdatum, SDATE]
  time: [sample_time, Sampling time, Provtagningstid, STIME]
  lon: [sample_longitude_dd, Sample longitude (DD), Provets longitud (DD), LONGI_DD]
  lat: [sample_latitude_dd, Sample latitude (DD), Provets latitud (DD), LATIT_DD]
  parameter: [parameter, PARAM]
  value: [value, Mätvärde]
  unit: [unit, Mätenhet, MUNIT]
  depth: [sample_depth_m, Sampling depth, Provtagningsdjup, DEPH, sample_max_depth_m, Sample max depth,
    Nedre provtagningsdjup, MXDEP]
timezone: UTC
flags:
  good: [A, "1", "2"]
  bad: [B, S, E, M, "?"]
  below: [Q]
ignore: [delivery_datatype, Datatyp, Data type, check_status*, Check status, Granskningsstatus, "*comment*", "*kommentar*",
  "*method*", "*metod*", "*sampler*", "*Provtagartyp*", "*purpose*", "*accredit*", "*uncert*", Vattendjup*, WADEP]
