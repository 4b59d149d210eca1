import sys

from aegis.worker.main import main

sys.exit(main(sys.argv[1:]))
