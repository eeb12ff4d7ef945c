"""The job file, sensors, quantities and flags: frozen values, validated once."""
