"""Label each day's rows, on Airflow 3, in either of two ways.

`sslspark` labels each day by itself, and `sslspark_add` adds each day to one growing run. A task
replaces its output whole or not at all, so retries and backfills are safe. Keep this file beside
the other jobs. docs/operating.md has the set-up.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

JOBS = Path(__file__).resolve().parent

# The run for a day starts when that day has ended. "@daily" would start it in its first minute.
SCHEDULE = CronDataIntervalTimetable("0 0 * * *", timezone="UTC")
ROOT = "/data/sslspark"  # with no scheme, it is on the cluster's default file system
ACCURACY = None  # such as 0.95: a day then fails unless that can be promised of some of its rows

# A run that is triggered by hand has no logical date or, from the form, the present moment. Today's
# folder is still being filled, so no run takes a later day than the last whole one.
LAST_WHOLE_DAY = "dag_run.run_after - macros.timedelta(days=1)"
DATE = "{{ [dag_run.logical_date, " + LAST_WHOLE_DAY + "] | select | min | ds }}"
FEATURES = "{{ params.root }}/features/" + DATE
GRAPH = "{{ params.root }}/graphs/" + DATE
OUT = "{{ params.root }}/labelled/" + DATE
TRUTH = "{{ params.root }}/truth/" + DATE  # ids and true labels of a random sample of the day
GROWING = "{{ params.root }}/labelled/all"  # begun once, by `sslspark run`


def job(name: str, *arguments: str, retries: int = 2) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=name,
        name=f"sslspark {name}",
        conn_id="spark_default",
        application=str(JOBS / f"{name}.py"),
        application_args=list(arguments),
        retries=retries,
        retry_delay=timedelta(minutes=5),
    )


def gate(out: str) -> SparkSubmitOperator:
    return job("check", out, "--max-unreached", "{{ params.max_unreached }}", retries=0)


DAILY = {
    "schedule": SCHEDULE,
    "start_date": datetime(2026, 1, 1, tzinfo=UTC),
    "catchup": False,
    "params": {"root": ROOT, "max_unreached": 0.01},
}

with DAG("sslspark", **DAILY) as dag:
    checked = (
        job("build_graph", FEATURES, GRAPH, "--overwrite")
        >> job("propagate", GRAPH, OUT, "--overwrite")
        >> gate(OUT)
    )
    if ACCURACY:
        checked >> job("certify", OUT, "--truth", TRUTH, "--accuracy", str(ACCURACY), retries=0)

with DAG("sslspark_add", max_active_runs=1, **DAILY) as growing_dag:  # one day at a time
    job("add", GROWING, FEATURES) >> gate(GROWING)
