import pytest

from sslspark.cli.console import redacted
from sslspark.cli.main import _session, checked, main
from sslspark.cli.options import parse
from sslspark.errors import printable
from sslspark.settings import SolveSettings

from support import ROOT


def test_the_command_line_wins_over_the_config(tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        'alpha = 0.5\nmax_rounds = 7\ntop = 2\nunlabeled = -1\nlabels = "a.csv"\nneighbors = 3\n'
        'priors = {ok = 0.9, fraud = 0.1}\n[spark]\ndriver.memory = "1g"\n"spark.x" = true\n'
    )
    options = parse(
        [
            "propagate",
            "g",
            "o",
            "--config",
            str(config),
            "--mu",
            "3",
            "--top",
            "0",
            "--conf",
            "spark.x=a=b",
        ]
    )
    settings = options.settings(SolveSettings)
    assert (settings.damping, settings.max_rounds, settings.top) == (0.25, 7, 0)
    assert (settings.priors, options["labels"], options["unlabeled"]) == (
        {"ok": 0.9, "fraud": 0.1},
        ["a.csv"],
        "-1",
    )
    assert options["conf"] == {"spark.driver.memory": "1g", "spark.x": "a=b"}


@pytest.mark.parametrize("config", ["laptop", "cluster"])
def test_the_example_configs_are_valid(config):
    assert checked(parse(["run", "a", "b", "--config", str(ROOT / f"conf/{config}.toml")]))["conf"]


def test_classes_are_a_list_or_a_file(tmp_path):
    (tmp_path / "classes.txt").write_bytes("\ufeffa, b\r\n\r\nc\r\n".encode())
    assert parse(["run", "a", "b", "--classes", str(tmp_path / "classes.txt")])["classes"] == [
        "a, b",
        "c",
    ]
    assert parse(["run", "a", "b", "--classes", "-1, 1"])["classes"] == ["-1", "1"]


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ("--neighbors 0", "from 1 to 200, but it is 0"),
        ("--neighbors ten", "'ten'"),
        ("--alpha 1", "below 1, but it is 1.0"),
        ("--alpha nan", "nan"),
        ("--alpha .5 --mu 1", "Drop one"),
        ("--sigma -2", "above 0"),
        ("--metric manhattan", "euclidean, cosine"),
        ("--priors a=0.5,b=0.2", "sums to 0.7"),
        ("--config missing.toml", "missing.toml"),
        ("--conf spark.x", "KEY=VALUE"),
        ("--nieghbors 5", "--nieghbors"),
    ],
)
def test_wrong_options_exit_2_before_spark_starts(capsys, monkeypatch, options, naming):
    monkeypatch.setattr("sslspark.cli.main._start", None)
    assert main(["run", "a", "b", *options.split()]) == 2
    assert naming in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--labels", "--guesses"])
def test_a_remote_file_gets_the_commands_own_session(monkeypatch, option):
    monkeypatch.setattr("sslspark.spark.session.session", lambda _: "own session")
    assert _session(parse(["run", "a", "b", option, "hdfs:/more.csv"])) == "own session"


def test_a_misspelt_config_key_gets_a_guess(tmp_path, capsys):
    (tmp_path / "job.toml").write_text("neighbours = 5")
    assert main(["run", "a", "b", "--config", str(tmp_path / "job.toml")]) == 2
    assert "Did you mean 'neighbors'" in capsys.readouterr().err


def test_messages_carry_no_secrets_and_no_terminal_codes():
    conf = {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.app.name": "nightly"}
    assert redacted("nightly: hunter2", conf) == "nightly: ***"
    assert printable("a\x1b[2Jé") == "a\\x1b[2Jé"
