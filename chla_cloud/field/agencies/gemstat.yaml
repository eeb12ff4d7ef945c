# The UN's GEMStat. Give its station metadata as `stations`.
name: GEMStat
recognised_by: [GEMS Station Number]
columns:
  station: [GEMS Station Number]
  parameter: [Parameter Code]
  value: [Value]
unknown_times: ["12:00"]
flags:
  - columns: [Value Flags]
    good: ["~"]
  - columns: [Data Quality]
    good: [Fair, Unknown]
    bad: [Contamination, Pending review, Poor]
ignore: [License Information]
