"""CloudFormation for local AWS: it deploys templates into moto's services, and into Kubernetes.

moto has its own, but that one reports a pipeline as made without making it, loses updates, has no
rollback, runs custom resources in Docker, and imports some thirty services to start.
"""
