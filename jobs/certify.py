"""`sslspark certify` for spark-submit. It takes the same arguments."""

import sys

from sslspark.cli.main import main

sys.exit(main(["certify", *sys.argv[1:]]))
