"""From a key to the next row on screen, in the labelling page.

    python benchmarks/page.py banking77.parquet shifted-15

A set is a Parquet table with `id`, `features` and `truth`, or `shifted-N` for N x 70,000 rows. The run
starts from one label a class. Each row gets its true class as soon as the page takes a key, so a refit
is always running behind it. The browser times each answer, from its key until the next row is painted.
"""

import sys
import tempfile

import browser
import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sslspark

LABELS = 60
STOPWATCH = """() => {
    window.times = [];
    let pressed = 0;
    addEventListener("keydown", (event) => { pressed = event.timeStamp; }, true);
    const painted = () => setTimeout(() => times.push(performance.now() - pressed));
    new MutationObserver(() => requestAnimationFrame(painted))
        .observe(document.querySelector(".asker"), { attributeFilter: ["data-row"] });
}"""


def first_run(name, out):
    """Gives the true classes."""
    is_made = name.startswith("shifted-")
    path = inputs.shifted(int(name.removeprefix("shifted-"))) if is_made else name
    rows = pq.read_table(path)
    truth = rows["truth"].to_numpy()
    labels = pa.array(truth, mask=~inputs.first_of_each(truth, 1))
    shown = {column: rows[column] for column in ("features", "text") if column in rows.schema.names}
    sslspark.run(pa.table({"id": np.arange(len(rows)), "label": labels} | shown), out)
    return truth


print("| data | rows | median | 95th percentile |\n|---|---|---|---|")
for name in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as folder:
        truth = first_run(name, f"{folder}/out")
        with browser.labelling(f"{folder}/out") as page:
            row = browser.asked(page)
            page.evaluate(STOPWATCH)
            for _ in range(LABELS):
                browser.answer(page, truth[row])
                row = browser.asked(page)
            seconds = np.array(page.evaluate("() => times")) / 1000
    assert len(seconds) == LABELS
    median, slow = np.quantile(seconds, [0.5, 0.95])
    print(f"| {name} | {len(truth):,} | {median:.3f} s | {slow:.3f} s |", flush=True)
