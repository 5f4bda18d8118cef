"""`python -m dlasplit`, for where the command is not on the path."""

from dlasplit.cli.main import main

raise SystemExit(main())
