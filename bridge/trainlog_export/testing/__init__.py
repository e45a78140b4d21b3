"""The behaviour that every source and sink must show, as pytest suites. docs/plugins.md has examples."""

from .sinks import LAST_YEAR, Bench, SinkConformance, losses
from .sources import Sample, SourceConformance

__all__ = ["LAST_YEAR", "Bench", "Sample", "SinkConformance", "SourceConformance", "losses"]
