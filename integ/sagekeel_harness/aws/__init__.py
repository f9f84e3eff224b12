"""Local AWS: moto, cut off from real AWS, with CloudFormation and Pipelines that work."""
