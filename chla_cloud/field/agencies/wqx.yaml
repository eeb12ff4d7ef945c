# The US Water Quality Portal (WQX 2 and 3.0), the WQX Web template, and Canada's DataStream.
name: WQX
recognised_by: [CharacteristicName, Result_Characteristic]
columns:
  station: [MonitoringLocationIdentifier, Location_Identifier, MonitoringLocationID, MonitoringLocationName]
  date: [ActivityStartDate]
  time: [ActivityStartTime/Time, Activity_StartTime]
  timezone: [ActivityStartTime/TimeZoneCode, Activity_StartTimeZone]
  lon: [ActivityLocation_LongitudeStandardized, ActivityLocation/LongitudeMeasure, ActivityLocation_Longitude,
    Location_LongitudeStandardized, Location_Longitude, MonitoringLocationLongitude, LongitudeMeasure]
  lat: [ActivityLocation_LatitudeStandardized, ActivityLocation/LatitudeMeasure, ActivityLocation_Latitude,
    Location_LatitudeStandardized, Location_Latitude, MonitoringLocationLatitude, LatitudeMeasure]
  parameter: [CharacteristicName, Result_Characteristic]
  value: [ResultMeasureValue, Result_Measure, ResultValue]
  unit: [ResultMeasure/MeasureUnitCode, Result_MeasureUnit, ResultUnit]
  depth: [ResultDepthHeightMeasure/MeasureValue, ResultDepthHeight_Measure, ActivityDepthHeightMeasure/MeasureValue,
    Activity_DepthHeightMeasure, ActivityBottomDepthHeightMeasure/MeasureValue, Activity_BottomDepthMeasure,
    ActivityBottomDepthHeightMeasure, ActivityTopDepthHeightMeasure/MeasureValue, Activity_TopDepthMeasure,
    ActivityTopDepthHeightMeasure]
  layer: [ActivityRelativeDepthName, Activity_ActivityRelativeDepth]
  limit: [DetectionQuantitationLimitMeasure/MeasureValue, DetectionLimit_MeasureA,
    ResultDetectionQuantitationLimitMeasure, ResultDetectionLimitValue]
  limit_unit: [DetectionQuantitationLimitMeasure/MeasureUnitCode, DetectionLimit_MeasureUnitA,
    ResultDetectionQuantitationLimitUnit, ResultDetectionLimitUnit]
flags:
  - columns: [MeasureQualifierCode, Result_MeasureQualifierCode, ResultMeasureQualifier, ResultQualifier]
    good: ["=", AC, ALT, AP, BAC, CAJ, CBL, CDI, CLC, CON, D, DEC, DI, ESD, EST, GXB, HQ, J, J+, J-, J-1, J-R, JCN, LLS,
      NFNS, NHS, O, QCI, RC, REX, RIN, RLRS, RNAF, RP, RPDX, RPO, RR, RV, SM, TOC, UDQ, UNC, VS, VVRR, VVRR2]
    below: [2-5B, <2B, BQL, BRL, DL, IDL, K, LT, LT;MDL, LTGTE, RNON, U, UJ]
    above: [E, EE, GT]
    bad: [$, A, BS, BT, C, CAN, CBC, CSR, DE, DT, EER, EFAI, F, FDB, FDC, FDL, FEQ, FFB, FFD, FFS, FFT, FH, FL, FLA, FLC,
      FLD, FPC, FPP, FQC, H, H2, H3, HE, HIB, ICA, INT, IS, ISP, JCW, KCF, KCX, LAC, LBF, LOB, LQ, MI, NAI, NPNF, NRP,
      NRR, NRS, NSQ, OUT, PNQ, PP, Q, QC, R, RA, S2, SCA, SCF, SCP, SCX, SUS]
  - columns: [ResultDetectionConditionText, Result_ResultDetectionCondition, ResultDetectionCondition]
    good: [Value Decensored]
    below: [Between Inst Detect and Quant Limit, Detected Not Quantified, Not Present, Trace]
    bad: [High Moisture, Not Reported, Reported in Raw Data*, Systematic Contamination, Unable to Measure]
  - columns: [ResultStatusIdentifier, Result_MeasureStatusIdentifier, ResultStatusID]
    good: [Historical, Unreviewed]
  - columns: [ActivityTypeCode, ActivityType]
    good: [Sample, Sample-*, Field Msr/Obs*, Not determined, Quality Control Field Replicate Msr/Obs,
      Quality Control Field Replicate Portable Data Logger, Quality Control Field Replicate Sample-Composite,
      Quality Control Sample-Blind Duplicate, Quality Control Sample-Field Replicate,
      Quality Control Sample-Inter-lab Split, Quality Control Sample-Lab Duplicate,
      Quality Control Sample-Lab Re-Analysis, Quality Control Sample-Lab Split]
    bad: [Quality Control*, Sample-*Control, Sample-Depletion Replicate]
  - columns: [ActivityMediaName, Activity_Media, ActivityMediaSubdivisionName, Activity_MediaSubdivision]
    good: [Biological, Ocean Water, Other]
    bad: ["*Sediment*", "*Soil*", "*Effluent*", "*Waste*", "*Pore*", Air, Habitat, Interstitial*, Stormwater]
  - columns: [ResultValueTypeName, Result_MeasureType, ResultValueType]
    good: [Blank Corrected Calc, Control Adjusted]
  - columns: [StatisticalBaseCode, Result_StatisticalBase]
    good: ["*Mean", "*Median"]
    bad: ["*Maximum", "*Minimum", Standard Deviation, Standard Error]
ignore: ["*Comment*", "*Reference*", "*Well*", "*Hole*", "*Aquifer*", DataQuality*, "*Method*", "*QAPP*", "*Biological*",
  "*Taxon*", "*SamplingPoint*", "*SamplingComponent*", "*UserSupplied*", "*Comparable*", "*CharacteristicGroup*",
  "*Fraction*", "*Accuracy*", "*Area*", "*Vertical*", "*Project*", "*SamplingDesign*", "*LimitType*", DetectionLimit*,
  "*Accreditation*", "*Group*", "*Frequency*", TADA*]
