import sys

from agentreplay.cli import main

sys.exit(main())
