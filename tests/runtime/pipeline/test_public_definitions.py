"""Other people's definitions: a valid one gets no error."""

import csv
import json

from sagekeel.lint.pipeline import check_pipeline


def test_public_definitions_get_their_verdicts(shared_data):
    with (shared_data / "SOURCES.tsv").open() as file:
        sources = list(csv.DictReader(file, delimiter="\t"))
    rows = [row for row in sources if row["file"].startswith("pipelines/")]
    assert len(rows) == len(list((shared_data / "pipelines").iterdir()))
    for row in rows:
        problems = check_pipeline(json.loads((shared_data / row["file"]).read_bytes()))
        errors = [problem for problem in problems if problem.is_error]
        wrong_keys = {str(error.path[-1]).removeprefix("Execution") for error in errors}
        # The files that are not valid hold placeholders for these.
        expected = set() if row["expected"] == "valid" else {"RoleArn"}
        if row["file"].endswith("model-only.json"):
            expected.add("Image")
        assert wrong_keys == expected, row["file"]
