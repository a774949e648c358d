import sys

from mixfast._cli import main

sys.exit(main())
