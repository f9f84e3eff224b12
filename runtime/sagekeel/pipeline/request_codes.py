"""The lint codes for what a step asks of AWS. Many rules, in many step types, share each one."""

from sagekeel.problems import Code

# One value, against its shape.
UNKNOWN_ARGUMENT = Code("SK220", "error")
MISSING_ARGUMENT = Code("SK221", "error")
WRONG_TYPE = Code("SK222", "error")
BAD_VALUE = Code("SK223", "error")
NEWER_VALUE = Code("SK224", "warning")
NOT_TEXT = Code("SK225", "warning")
BAD_DEFAULT = Code("SK226", "warning")
REFUSED_AS_TEXT = Code("SK227", "error")
UNFILLED = Code("SK228", "error")

# Across fields.
CONFLICT = Code("SK260", "error")
NEEDS_ANOTHER = Code("SK261", "error")
REPEATED = Code("SK262", "error")
NOT_ALLOWED = Code("SK263", "error")
OUTSIDE_ECR = Code("SK264", "error")
PLACEHOLDER_IMAGE = Code("SK265", "warning")
LOCAL_STORAGE = Code("SK266", "error")
NOT_FOR_BUILT_IN = Code("SK267", "error")
NO_BASELINE = Code("SK268", "error")
DOUBTFUL = Code("SK269", "warning")

# A template's properties, around the definition.
BAD_PROPERTY = Code("SK280", "error")

ARGUMENT_CODES = (
    UNKNOWN_ARGUMENT,
    MISSING_ARGUMENT,
    WRONG_TYPE,
    BAD_VALUE,
    REFUSED_AS_TEXT,
    UNFILLED,
    CONFLICT,
    NEEDS_ANOTHER,
    REPEATED,
    NOT_ALLOWED,
    OUTSIDE_ECR,
    LOCAL_STORAGE,
    NOT_FOR_BUILT_IN,
    NO_BASELINE,
    BAD_PROPERTY,
)
"""The errors that leave a definition's steps and retry policies readable."""
