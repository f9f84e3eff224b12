export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/node_modules/.bin:$(CURDIR)/.tools/bin:$(PATH)
export NODE_NO_WARNINGS := 1
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo:
	@scripts/setup.sh demo
	@examples/demo.sh

test:
	@scripts/setup.sh test
	scripts/with-docker.sh scripts/run-tests.sh $(PYTEST_ARGS)

lint:
	@scripts/setup.sh test
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	luacheck --quiet .
	shellcheck .ci/run scripts/*.sh examples/*.sh nginx/sagekeel_nginx/*.sh

BENCH ?= retrying lint synth sdk width add_sidecar sizing local_mode staging sidecar fleet llama

bench:
	@scripts/setup.sh bench
	@set -e; for name in $(BENCH); do printf '\n# bench.%s\n\n' $$name; \
		if [ $$name = local_mode ]; then scripts/with-docker.sh python -m bench.$$name; \
		else python -m bench.$$name; fi; done
