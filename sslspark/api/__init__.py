"""The public functions and objects. Each command is a call of one of these."""

import sys

from sslspark.errors import NOT_ON_WINDOWS

if sys.platform == "win32":
    raise ImportError(NOT_ON_WINDOWS)
