import sys

from barejax.cli import main

sys.exit(main())
