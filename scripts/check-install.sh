#!/bin/sh
# Installs sagekeel as a user would, outside the checkout, and runs every command.
# Usage: check-install.sh [wheel|git PYTHON]
# PYTHON is a version or a path. By default it tries both ways, on 3.15. git takes the last commit.
set -eu

if [ $# = 0 ]; then
  for way in wheel git; do "$0" "$way" 3.15; done
  exit
fi

way=$1 python=${2:?give a Python version}
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
PATH=$checkout/node_modules/.bin:$checkout/.tools/bin:$PATH
export CDK_DISABLE_CLI_TELEMETRY=true CDK_DISABLE_VERSION_CHECK=true AWS_EC2_METADATA_DISABLED=true
unset PYTHONPATH VIRTUAL_ENV

say() { echo "$way, Python $python: $*"; }
fail() { say "$@" >&2 && exit 1; }

# expect STATUS TEXT COMMAND...
expect() {
  status=$1 text=$2 && shift 2
  "$@" > "$scratch/output" 2>&1 && ended=0 || ended=$?
  if [ "$ended" != "$status" ] || ! grep -qF -- "$text" "$scratch/output"; then
    cat "$scratch/output" >&2
    fail "$* should end with $status and print \"$text\"; it ended with $ended"
  fi
}

# install NAME REQUIREMENT
install() {
  uv venv --quiet --no-project --python "$python" "$scratch/$1"
  uv pip install --quiet --python "$scratch/$1/bin/python" "$2 @ $source"
}

cp -R "$checkout/integ/tests/new_project" "$scratch/project"
cd "$scratch/project"
case $way in
  wheel) uv build --quiet --wheel --out-dir "$scratch" "$checkout" && source=file://$(ls "$scratch"/*.whl) ;;
  git) source=git+file://$checkout ;;
  *) fail "the way to install is wheel or git" ;;
esac

install full 'sagekeel[cdk,local]'
full() { env PATH="$scratch/full/bin:$PATH" "$@"; }
# The CDK CLI asks AWS who it is, even to synthesize, so it too is pointed at local AWS.
expect 0 AWS::SageMaker::Pipeline full sagekeel local -- cdk synth
expect 0 '"refused": 5' full sagekeel rehearse cdk.out --fault Train:CAPACITY_ERROR:45m \
  --format json --html page.html
expect 0 SageMaker.CAPACITY_ERROR cat page.html
expect 0 '2 passed' full pytest own_tests.py
expect 0 'The sum is 42' full sagekeel rehearse definition.json --run process
say "local, rehearse and pytest work with the extras"

install bare sagekeel
bare() { env PATH="$scratch/bare/bin" "$@"; } # With no Node.
expect 1 "No module named 'moto'" bare python -c 'import moto'
expect 1 'sagekeel[cdk]' bare python -c 'import sagekeel_cdk'
expect 2 'sagekeel[local]' bare sagekeel rehearse cdk.out
expect 0 'in 1 manifest and 1 pipeline' bare sagekeel lint cdk.out
expect 0 'Survives an outage' bare sagekeel explain cdk.out
expect 0 ExpireAfterMin bare sagekeel add-retries definition.json --survive 4h
expect 0 chat-peers bare sagekeel add-sidecar model.yaml --image sidecar:1 \
  --max-concurrent-requests 8
expect 0 'Slots in use' bare sagekeel monitoring dashboard
expect 0 SagekeelRequestsRefused bare sagekeel monitoring alerts
say "lint, explain, add-retries, add-sidecar and monitoring work in the bare install"

expect 0 'the sidecar answered' full python serve_and_size.py "$scratch/bare/bin/sagekeel"
say "sidecar and size work"
