"""The README's picture of the labelling page: `python benchmarks/picture.py banking77.parquet`.

The table has `id`, `text`, `features` and `truth`. Each row that is asked for gets its true class.
"""

import sys
import tempfile
from pathlib import Path

import browser
import pyarrow.parquet as pq

import sslspark

BATCHES, BATCH = 4, 150

rows = pq.read_table(sys.argv[1])
truth = dict(zip(rows["id"].to_pylist(), rows["truth"].to_pylist(), strict=True))
with tempfile.TemporaryDirectory() as folder:
    graph, out = sslspark.knn_graph(rows.drop_columns("truth")), f"{folder}/messages"
    for _ in range(BATCHES):
        with sslspark.Session(graph, out) as session:
            ids = session.suggest(BATCH).rows["id"].to_pylist()
            session.label({row: truth[row] for row in ids}, new_class=sorted({*truth.values()}))
    with browser.labelling(out, viewport={"width": 1040, "height": 620}) as page:
        browser.answer(page, truth[browser.asked(page)])
        browser.asked(page)
        page.get_by_text("The last step changed").wait_for()
        page.screenshot(path=Path(__file__).parent.parent / "docs/label.png")
