#!/bin/sh
# Tells the sidecar that it will soon be stopped. From then on its answers say "Connection: close",
# so that no caller still has a pooled connection when SIGTERM closes them.
# The mark is a file, which no caller can make. Each start has a new folder, so none outlives a run.
set -eu

for run in "${TMPDIR:-/tmp}"/sagekeel-sidecar.*/; do
    touch "$run/stopping"
done
sleep 0.1 # The sidecar has seen the mark by then.
