#!/bin/sh
# Usage: scripts/run-tests.sh [PYTEST_ARGUMENT...]
#
# With arguments, it is pytest. With none, it runs every test: those that need a Kubernetes node
# come last, inside the node's namespaces.
set -eu
cd "$(dirname "$0")/.."

[ $# = 0 ] || exec pytest "$@"
pytest --numprocesses=2 --dist=loadfile --ignore=integ/tests/node
scripts/with-node.sh pytest --numprocesses=3 integ/tests/node
