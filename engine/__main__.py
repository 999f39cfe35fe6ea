import sys

from mcstudy.cli.main import main

sys.exit(main())
