"""`python -m sagekeel_cli` is the `sagekeel` command."""

from sagekeel_cli import main

raise SystemExit(main())
