from importlib.metadata import entry_points

import pytest

from trainlog_export.testing import Sample, SourceConformance

pytestmark = pytest.mark.skipif(
    not entry_points(group="trainlog_export.sources", name="curves"), reason="the example plugin is not installed"
)


class TestCurves(SourceConformance):
    @pytest.fixture
    def sample(self, tmp_path):
        (tmp_path / "store").mkdir()
        (tmp_path / "store" / "baseline.curves").write_text("loss 10:0.9 20:0.75\n\naccuracy 20:0.625\n")
        runs = {"baseline": {"loss": [(10, 0.9), (20, 0.75)], "accuracy": [(20, 0.625)]}}
        return Sample("curves", tmp_path / "store", runs)
