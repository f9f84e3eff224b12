# The role of the pipeline and of its jobs.

resource "aws_iam_role" "nightly" {
  name               = "nightly"
  assume_role_policy = data.aws_iam_policy_document.trust.json
}

resource "aws_iam_role_policy" "nightly" {
  role   = aws_iam_role.nightly.name
  policy = data.aws_iam_policy_document.nightly.json
}

data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRole"]
    principals {
      type        = "Service"
      identifiers = ["sagemaker.amazonaws.com"]
    }
  }
}

data "aws_iam_policy_document" "nightly" {
  statement {
    actions = [
      "sagemaker:AddTags",
      "sagemaker:CreateProcessingJob",
      "sagemaker:CreateTrainingJob",
      "sagemaker:DescribeProcessingJob",
      "sagemaker:DescribeTrainingJob",
      "sagemaker:StopProcessingJob",
      "sagemaker:StopTrainingJob",
    ]
    resources = ["${local.arn_prefix}:sagemaker:${local.region}:${local.account}:*-job/pipelines-*"]
  }
  statement {
    actions   = ["iam:PassRole"]
    resources = [local.role_arn]
  }
  statement {
    actions   = ["s3:ListBucket"]
    resources = ["${local.arn_prefix}:s3:::${var.bucket}"]
  }
  statement {
    actions   = ["s3:GetObject"]
    resources = ["${local.arn_prefix}:s3:::${var.bucket}/raw/*"]
  }
  statement {
    actions   = ["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject"]
    resources = ["${local.arn_prefix}:s3:::${var.bucket}/nightly/*"]
  }
  statement {
    actions = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
    resources = [
      "${local.arn_prefix}:ecr:${local.region}:${local.account}:repository/${var.repository}",
    ]
  }
  statement {
    actions = [
      "logs:CreateLogGroup",
      "logs:CreateLogStream",
      "logs:DescribeLogStreams",
      "logs:PutLogEvents",
    ]
    resources = [
      "${local.arn_prefix}:logs:${local.region}:${local.account}:log-group:/aws/sagemaker/*",
    ]
  }
  statement {
    actions   = ["cloudwatch:PutMetricData", "ecr:GetAuthorizationToken"]
    resources = ["*"] # Neither takes a resource.
  }
}
