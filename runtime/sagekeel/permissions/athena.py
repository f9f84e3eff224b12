"""What a processing job's role needs to take its input from an Athena query."""

from sagekeel.permissions.role_policy import RolePolicy

_QUERY = (
    "athena:GetQueryExecution",
    "athena:GetQueryResults",
    "athena:GetWorkGroup",
    "athena:StartQueryExecution",
    "athena:StopQueryExecution",
)
_READ_TABLES = ("glue:GetDatabase", "glue:GetPartition", "glue:GetPartitions", "glue:GetTable")
_KEEP_RESULT = (
    "glue:CreateDatabase",
    "glue:CreateTable",
    "glue:DeleteTable",
    "glue:GetDatabase",
    "glue:GetTable",
)
# SageMaker puts the query's result in a temporary table of this database.
_RESULT_DATABASE = "sagemaker_processing"


def allow_query(role: RolePolicy, work_group: str, database: str) -> None:
    """This leaves out the data behind the tables, which the request does not name."""
    role.allow(_QUERY, [role.account.arn("athena", f"workgroup/{work_group}")])
    for actions, name in ((_READ_TABLES, database), (_KEEP_RESULT, _RESULT_DATABASE)):
        resources = ("catalog", f"database/{name}", f"table/{name}/*")
        role.allow(actions, [role.account.arn("glue", resource) for resource in resources])
