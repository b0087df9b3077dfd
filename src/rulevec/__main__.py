"""`python -m rulevec`."""

from rulevec.cli.main import main

raise SystemExit(main())
