"""From passes to masked reflectance on one grid."""
