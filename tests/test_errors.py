import logging
import pickle

import pytest

import sslspark
from sslspark.cli.console import showing_progress
from sslspark.errors import InputError, as_typed

from support import cloud, refusal


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("-n must be whole. Check --id-col.", "`n` must be whole. Check `id_col`."),
        ("say --unlabeled 'N A', or --unlabeled -1.", "say unlabeled='N A', or unlabeled=-1."),
        ("Add --overwrite, or --weight-col none.", "Add overwrite=True, or weight_col='none'."),
        (
            "a row's label needs --labels, and it's '--x'",
            "a row's label needs `labels`, and it's '--x'",
        ),
        ("a--b, /a/--b, --a.csv and `sslspark run --open`", None),
        ("start Spark with --packages x", None),
    ],
)
def test_python_names_keywords_and_leaves_values_alone(written, in_python):
    error = pickle.loads(pickle.dumps(InputError(written)))
    assert (str(error), as_typed(error)) == (in_python or written, written)


def test_one_mistake_in_each_voice(features, out):
    with pytest.raises(InputError, match="`label_col`"):
        sslspark.run(cloud()[0], label_col="kind")
    assert "--label-col" in refusal(None, "run", features, out, "--label-col", "kind")


def test_one_warning_in_each_voice(caplog, capsys):
    with showing_progress(verbose=False):
        logging.getLogger("sslspark.any").warning("--unlabeled %s matches no %r", 9, "--x 5%")
    assert caplog.messages == ["unlabeled=9 matches no '--x 5%'"]
    assert "warning: --unlabeled 9 matches no '--x 5%'" in capsys.readouterr().err
