import pytest

import sslspark
from sslspark.errors import InputError

from support import save


@pytest.fixture
def gather(where, tmp_path):
    def run(ids, *files, **options):
        """Four rows, of which the first two have labels of their own."""
        rows = {"key": ids, "x": range(4), "label": ["old", "cat", None, None]}
        paths = [tmp_path / f"file{number}" for number in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_text(file) if isinstance(file, str) else save(path, file)
        options |= {"labels": paths, "id_col": "key", "features_col": "x", "spark": where}
        with sslspark.run(save(tmp_path / "rows.parquet", rows), **options) as result:
            labelled = result.to_arrow().select(["key", "label"]).drop_null()
            return dict(zip(*labelled.to_pydict().values(), strict=True)), result.facts

    return run


@pytest.mark.portable
def test_later_files_correct_earlier_ones_and_blanks_correct_nothing(gather):
    first = {"id": [1.0, 3.0, 99.0], "label": ["dog", "cow", "elk"]}
    found, labels = gather(
        [1, 2, 3, 4],
        first,
        "key;label\n2;\n03;dog\n3;dog\nx;dog",
        classes=["old", "cat", "dog", "cow", "elk"],
    )
    assert found == {1: "dog", 2: "cat", 3: "dog"}
    assert (labels.classes, labels.label_counts, labels.unmatched_labels) == (
        ["cat", "dog"],
        [1, 2],
        2,
    )
    assert labels.classes_without_labels == ["old", "cow", "elk"]


def test_lost_leading_zeros_come_back_only_where_that_is_certain(gather):
    assert gather(["001", "002", "003", "040"], "id,label\n40,dog")[0]["040"] == "dog"
    found, _ = gather(["1", "2", "7", "007"], "id,label\n7,dog")
    assert (found["7"], "007" in found) == ("dog", False)


def test_long_ids_keep_every_digit(gather):
    assert 2**62 + 1 in gather([1, 2, 2**62, 2**62 + 1], f"id,label\n'{2**62 + 1},dog")[0]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("id,label\n3,cat\n03,dog", "id 3 has both 'cat' and 'dog'"),
        ("id,label\nabc,cat", "no id in .* matches: it has 'abc'"),
        ({"row": [1], "label": ["cat"]}, "its columns are 'row', 'label'"),
        ("id,label\n1,cat", "two classes"),
    ],
)
def test_refusals(gather, file, message):
    with pytest.raises(InputError, match=message):
        gather([1, 2, 3, 4], file)
