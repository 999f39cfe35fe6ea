import sys

from mcstudy.cli.main import script

sys.exit(script())
