"""The codes of the rules across fields, which the operator's kinds and workloads share."""

from sagekeel.problems import Code

NEEDS = Code("SK430", "error")
CONTRADICTS = Code("SK431", "error")
NO_EFFECT = Code("SK432", "warning")
