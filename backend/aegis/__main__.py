import sys

from aegis.cli.main import run

sys.exit(run())
