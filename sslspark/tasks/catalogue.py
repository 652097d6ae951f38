"""Each task by its name."""

from sslspark.settings import CLASSES, TAGS, VALUES
from sslspark.tasks.base import Task
from sslspark.tasks.classes.task import Classes
from sslspark.tasks.tags.task import Tags
from sslspark.tasks.values.task import Values

TASKS: dict[str, type[Task]] = {CLASSES: Classes, TAGS: Tags, VALUES: Values}
