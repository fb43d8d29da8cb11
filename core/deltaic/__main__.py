"""`python -m deltaic`."""

from ._cli import main

raise SystemExit(main())
