# The European Environment Agency's Waterbase, disaggregated data. Give its spatial table as `stations`.
name: EEA Waterbase
recognised_by: [resultObservedValue]
columns:
  station: [monitoringSiteIdentifier]
  date: [phenomenonTimeSamplingDate]
  parameter: [observedPropertyDeterminandLabel, observedPropertyDeterminandCode]
  value: [resultObservedValue]
  unit: [resultUom]
  depth: [parameterSampleDepth]
  limit: [procedureLOQValue]
parameters: {chla: [EEA_3164-01-0]}
dayfirst: true
flags:
  - columns: [resultQualityObservedValueBelowLOQ]
    good: [0, false]
    below: [1, true]
  - columns: [resultObservationStatus]
    good: [A]
    bad: [L, M, N, O, W]
  - columns: [metadata_observationStatus]
    good: [A, V]
    bad: [U]
  - columns: [metadata_statusCode]
    good: [experimental, stable, valid]
    bad: [deprecated, retired, superseded]
  - columns: [procedureAnalysedMatrix]
    good: [W, W-DIS, W-SPM]
    bad: [S, S-*, B, B-*]
ignore: [parameterWaterBodyCategory, parameterSedimentDepthSampled, parameterSpecies, Remarks, metadata_statements,
  procedureAnalysedFraction]
