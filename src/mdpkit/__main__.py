"""`python -m mdpkit`."""

import sys

from mdpkit.cli import main

sys.exit(main())
