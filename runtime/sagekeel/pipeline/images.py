"""What an image's URI tells: whether it is in ECR, and whether it is one of AWS's algorithms."""

import re

from sagekeel.tokens import is_unresolved

_ECR_HOST = re.compile(r"\.dkr[.-]ecr")
_XGBOOST = "sagemaker-xgboost"
_CHECKPOINTING_ALGORITHMS = frozenset(
    {_XGBOOST, "xgboost", "image-classification", "object-detection", "semantic-segmentation"}
)
_ALGORITHMS = _CHECKPOINTING_ALGORITHMS | {
    "blazingtext",
    "factorization-machines",
    "forecasting-deepar",
    "ipinsights",
    "kmeans",
    "knn",
    "lda",
    "linear-learner",
    "ntm",
    "object2vec",
    "pca",
    "randomcutforest",
    "seq2seq",
}
# The accounts that publish the algorithms, in all regions. Anyone may call a repository "knn".
_ALGORITHM_ACCOUNTS = """
    104374241257 106583098589 108575199400 124985052026 156387875391 174872318107 190319476487
    204372634319 224300973850 226302683700 237065988967 249704162688 257386234256 258307448986
    266724342769 272398656194 286214385809 293181348795 297031611018 306986355934 351501993468
    353608530281 382416733822 387376663083 390948362332 404615174143 433757028032 438346466558
    455444449433 469771592824 475088953585 490574956308 495149712605 501404015308 514117268639
    522234722520 544295431143 566113047672 628508329040 632365934929 633353088612 644912444149
    664544806723 669576153137 680994064768 685385470294 712309505854 749696950732 765400339828
    766337827248 811284229777 813361260812 825641698319 835164637446 855470959533 867004704886
    898809789911 951798379941 991648021394 999678624901 999911452149
"""


def registry_of(uri: str) -> str:
    return uri.partition("/")[0]


def repository_of(uri: str) -> str:
    """The part between the registry and the tag or digest."""
    return re.split("[:@]", uri.partition("/")[2], maxsplit=1)[0]


def is_outside_ecr(uri: str) -> bool:
    """Whether the image is certainly in no private ECR repository."""
    registry = registry_of(uri)
    return not is_unresolved(registry) and not _ECR_HOST.search(registry)


def algorithm_named(uri: str) -> str | None:
    """The built-in algorithm whose name the image's repository has, in whichever account."""
    repository = repository_of(uri)
    return repository if repository in _ALGORITHMS else None


def built_in_algorithm(uri: str) -> str | None:
    """The built-in algorithm that the image certainly is, such as "kmeans"."""
    algorithm = algorithm_named(uri)
    if algorithm is None or algorithm == _XGBOOST:
        return algorithm
    account = registry_of(uri).partition(".")[0]
    return algorithm if account in _ALGORITHM_ACCOUNTS.split() else None


def runs_only_aws_code(uri: str) -> bool:
    """Whether it is certainly a built-in algorithm that takes no script, as XGBoost can."""
    return built_in_algorithm(uri) not in (None, _XGBOOST)


def can_checkpoint(algorithm: str) -> bool:
    """Whether a built-in algorithm saves checkpoints, and so may wait long for spot capacity."""
    return algorithm in _CHECKPOINTING_ALGORITHMS
