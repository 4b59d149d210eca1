import sys

from aegis.cli.main import main

sys.exit(main())
