# A nightly pipeline that outlasts a four-hour outage. docs/terraform.md checks and rehearses it.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

variable "bucket" {
  description = "Holds the data under raw/, and gets the results under nightly/."
  type        = string
  default     = "example-data"
}

variable "repository" {
  description = "The ECR repository whose image, tagged 1, holds the jobs' code."
  type        = string
  default     = "jobs"
}

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  account    = data.aws_caller_identity.current.account_id
  region     = data.aws_region.current.region
  arn_prefix = "arn:${data.aws_partition.current.partition}"
  registry   = "${local.account}.dkr.ecr.${local.region}.${data.aws_partition.current.dns_suffix}"

  # A new role's `arn` is known only after apply. A definition that used it would be missing from
  # the plan, and lint could not read it. The role's name is known.
  role_arn = "${local.arn_prefix}:iam::${local.account}:role/${aws_iam_role.nightly.name}"
}

resource "aws_sagemaker_pipeline" "nightly" {
  pipeline_name         = "nightly"
  pipeline_display_name = "nightly"
  role_arn              = aws_iam_role.nightly.arn

  pipeline_definition = templatefile("${path.module}/pipeline.json", {
    bucket   = var.bucket
    image    = "${local.registry}/${var.repository}:1"
    role_arn = local.role_arn
  })

  depends_on = [aws_iam_role_policy.nightly]
}
