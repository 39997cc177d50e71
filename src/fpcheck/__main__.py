"""`python -m fpcheck`."""

from fpcheck.cli import main

raise SystemExit(main())
