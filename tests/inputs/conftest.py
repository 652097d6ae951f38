import pytest


@pytest.fixture(autouse=True)
def tables_in_the_jvm(monkeypatch):
    """As on S3 or HDFS. On a disk, Spark's tasks read a table as the embedded runtime does."""
    monkeypatch.setattr("sslspark.spark.disk_tables.MOST_FILES", 0)
