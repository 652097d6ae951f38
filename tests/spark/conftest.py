import pytest

from sslspark.spark.cluster import MAP_FILES


@pytest.fixture
def unmapped(spark):
    """As where the work folder is on S3 or HDFS: every message passes through the JVM."""
    spark.conf.set(MAP_FILES, "false")
    yield
    spark.conf.unset(MAP_FILES)
