# The water quality archive of England's Environment Agency, and the Water Quality Explorer that followed it.
name: UK Environment Agency
recognised_by: [sample.samplingPoint.notation, samplingPoint.notation, determinand.definition]
columns:
  station: [sample.samplingPoint.notation, samplingPoint.notation]
  date: [sample.sampleDateTime, phenomenonTime]
  lon: [samplingPoint.longitude, sample.samplingPoint.easting, samplingPoint.easting]
  lat: [samplingPoint.latitude, sample.samplingPoint.northing, samplingPoint.northing]
  parameter: [determinand.definition, determinand.prefLabel, determinand.label]
  value: [result]
  unit: [determinand.unit.label, unit]
  quality: [resultQualifier.notation]
crs: EPSG:27700
timezone: Europe/London
dayfirst: true
flags:
  - columns: [sample.sampledMaterialType.label, sampleMaterialType]
    good: [POND / LAKE / RESERVOIR WATER*, RIVER / RUNNING SURFACE WATER*, ESTUARINE WATER*, SEA WATER*, CANAL WATER,
      ANY WATER]
    bad: ["*SEDIMENT*", "*SEWAGE*", "*EFFLUENT*", "*LEACHATE*", "*DRAINAGE*", GROUNDWATER*, CALIBRATION WATER]
ignore: ["*purpose*", sample.isComplianceSample, determinand.notation, "*samplingPointStatus", "*samplingPointType",
  codedResultInterpretation*]
