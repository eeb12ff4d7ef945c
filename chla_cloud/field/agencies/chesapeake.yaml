# The Chesapeake Bay Program's DataHub.
name: Chesapeake Bay Program
recognised_by: [SampleReplicateType, [MeasureValue, Problem], [MeasureValue, Layer]]
columns:
  station: [MonitoringStation, MonitoringLocation, Station]
  date: [SampleDate]
  time: [SampleTime]
  parameter: [Parameter]
  value: [MeasureValue]
  depth: [Depth]
dayfirst: false
flags:
  - columns: [Qualifier]
    good: [A, E, G, J, U]
    below: [N]
  - columns: [Problem]
    good: [DD, FF, I, JJ, P, QQ, WW]
    bad: [A, B, BB, C, D, E, GG, J, MM, NN, NQ, NV, R, RR, SS, U, V, VV, X]
  - columns: [SampleType]
    good: [C, D, HVIC, ISM]
  - columns: [SampleReplicateType]
    good: [S1*, S2*, S3*, FS*, LS*, M1, M2, M3, FD*]
    bad: [FB*, EB*, SWB*, SPK*]
ignore: [Details, TierLevel]
