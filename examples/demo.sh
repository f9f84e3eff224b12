#!/bin/sh
# What `make demo` shows. Nothing here reaches AWS.
set -eu

say() { printf '\n== %s\n\n' "$*"; }
show() { say "$*" && "$@"; }

say "Deploy examples/app.py to local AWS with the CDK CLI, and ask boto3 what is there"
log=$(mktemp)
trap 'rm -f "$log"' EXIT
if ! sagekeel local -- sh -c 'cdk deploy --all --no-ci && python examples/describe.py' 2> "$log"
then
  cat "$log" >&2
  exit 1
fi
grep -e '^sagekeel' -e 'time:' "$log"

show sagekeel lint cdk.out
show sagekeel explain cdk.out

say "Run the steps' scripts. Training meets a 45-minute outage, and is then killed part-way."
show sagekeel rehearse cdk.out --run process --data s3://example-data/raw/=examples/data \
  --fault Train:CAPACITY_ERROR:45m --fault Train:JOB_INTERNAL_ERROR:1@/epoch.3/
