"""The DAG, run by a real Airflow. SSLSPARK_TEST_AIRFLOW names the Python of its environment."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import sslspark

from support import BIN, QUICK_JAVA, ROOT, clean_environment, clusters, predictions, save, table

pytestmark = pytest.mark.system
X, TRUTH, KNOWN = clusters()
RUN_THE_DAG = """
import datetime, json, sys
from airflow_dag import dag, growing_dag
states = []
for each, day in (dag, 1), (dag, 2), (growing_dag, 1):
    date = datetime.datetime(2026, 3, day, tzinfo=datetime.UTC)
    run = each.test(logical_date=date, run_conf={"root": sys.argv[1]})
    states.append([run.state, {task.task_id: task.state for task in run.get_task_instances()}])
open(sys.argv[2], "w").write(json.dumps(states))
"""
CERTIFY_TWO_DAYS = RUN_THE_DAG.replace(", (growing_dag, 1)", "").replace(
    "each.test(", "each.test(mark_success_pattern='build_graph|propagate|check', "
)
THE_FIRST_RUN = """
import datetime, json, sys
from airflow.timetables.base import TimeRestriction
from airflow_dag import dag
since = TimeRestriction(earliest=dag.start_date, latest=None, catchup=True)
run = dag.timetable.next_dagrun_info(last_automated_data_interval=None, restriction=since)
open(sys.argv[1], "w").write(json.dumps([str(run.logical_date), str(run.run_after)]))
"""
THE_DAYS = """
import datetime, json, sys, types
from airflow.sdk.execution_time import macros
from airflow_dag import DATE, dag
def at(day, hour):
    return datetime.datetime(2026, 3, day, hour, tzinfo=datetime.UTC)
runs = [(at(9, 0), at(10, 0)), (None, at(10, 14)), (at(10, 13), at(10, 14)), (at(2, 0), at(10, 14))]
runs = [types.SimpleNamespace(logical_date=date, run_after=start) for date, start in runs]
template = dag.get_template_env().from_string(DATE)
open(sys.argv[1], "w").write(json.dumps([template.render(dag_run=r, macros=macros) for r in runs]))
"""


@pytest.fixture
def airflow(tmp_path):
    jobs = shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    python = Path(os.environ["SSLSPARK_TEST_AIRFLOW"])
    connection = {
        "conn_type": "spark",
        "host": "local[2]",
        "extra": {"spark-binary": "spark-submit"},
    }
    environment = clean_environment(
        AIRFLOW_HOME=str(tmp_path / "airflow"),
        AIRFLOW__CORE__DAGS_FOLDER=str(jobs),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps(connection),
        PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}",
        PYSPARK_PYTHON=str(BIN / "python"),
        **QUICK_JAVA,
    )

    def run(*arguments):
        options = {"env": environment, "cwd": jobs, "timeout": 900}
        done = subprocess.run([python, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout[-8000:]

    return run


def test_a_day_is_read_once_it_has_ended(airflow, tmp_path):
    airflow("-c", THE_FIRST_RUN, tmp_path / "run.json")
    day, start = json.loads((tmp_path / "run.json").read_text())
    assert (day[:16], start[:16]) == ("2026-01-01 00:00", "2026-01-02 00:00")


def test_a_run_that_is_triggered_takes_no_unfinished_day(airflow, tmp_path):
    airflow("-c", THE_DAYS, tmp_path / "days.json")
    scheduled, undated, from_the_form, past = json.loads((tmp_path / "days.json").read_text())
    assert (scheduled, undated, from_the_form, past) == (*["2026-03-09"] * 3, "2026-03-02")


def test_a_good_day_passes_a_bad_day_fails_at_the_gate_and_a_day_is_added(airflow, tmp_path):
    root = tmp_path / "data"
    save(root / "features/2026-03-01/a.parquet", table(X, TRUTH, KNOWN))
    save(root / "features/2026-03-02/a.parquet", table(X, TRUTH, KNOWN & (TRUTH < 2)))
    sslspark.run(table(*clusters(seed=1), id=range(100, 190)), root / "labelled/all")
    airflow("-m", "airflow", "db", "migrate")
    log = airflow("-c", RUN_THE_DAG, root, tmp_path / "states.json")
    built = {"build_graph": "success", "propagate": "success"}
    expected = [["success", built | {"check": "success"}], ["failed", built | {"check": "failed"}]]
    expected.append(["success", {"add": "success", "check": "success"}])
    assert json.loads((tmp_path / "states.json").read_text()) == expected, log
    assert predictions(root / "labelled/2026-03-01") == TRUTH.tolist()
    assert predictions(root / "labelled/2026-03-02").count(None) == 30
    assert predictions(root / "labelled/all") == 2 * TRUTH.tolist()


def test_with_an_accuracy_a_day_fails_unless_its_sample_promises_it(airflow, tmp_path):
    dag, root = tmp_path / "jobs/airflow_dag.py", tmp_path / "data"
    dag.write_text(dag.read_text().replace("ACCURACY = None", "ACCURACY = 0.9"))
    for day, rows in (1, 90), (2, 20):
        sslspark.run(table(X, TRUTH, KNOWN), root / f"labelled/2026-03-0{day}")
        save(root / f"truth/2026-03-0{day}/a.parquet", {"id": range(rows), "truth": TRUTH[:rows]})
    airflow("-m", "airflow", "db", "migrate")
    log = airflow("-c", CERTIFY_TWO_DAYS, root, tmp_path / "states.json")
    states = json.loads((tmp_path / "states.json").read_text())
    found = [(state, tasks["check"], tasks["certify"]) for state, tasks in states]
    assert found == [("success", "success", "success"), ("failed", "success", "failed")], log
