"""The name that the command line still imports."""

from chla_cloud.sources.disk.options import ExportOptions


class Answers(ExportOptions):
    typed = ExportOptions.parse
