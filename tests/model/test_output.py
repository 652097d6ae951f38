import pyarrow as pa
import pytest

from sslspark.model.placing import RowCount
from sslspark.model.tally import tally
from sslspark.runtime import keys
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.store.format import DECISIONS
from sslspark.store.local import LocalLocation

from support import save


@pytest.mark.parametrize("ids", [[0, 1], [0, 1, 1], [0, 1, 2, 3, 3]])
def test_a_lost_or_repeated_row_is_caught(out, ids):
    rows = {"id": ids, "status": ["predicted"] * len(ids), "prediction": [1] * len(ids)}
    save(out / "part-0.parquet", rows | dict.fromkeys(("confidence", "novelty"), [0.0] * len(ids)))
    expected = RowCount(3, keys.digest(pa.array([0, 1, 2])))
    with pytest.raises(RuntimeError, match="each of the 3 rows once"):
        tally(EmbeddedRuntime(), LocalLocation(out), "id", expected, pa.array([1]), DECISIONS)
