"""What moto lacks of SageMaker: jobs that take time and fail, and executions that run."""
