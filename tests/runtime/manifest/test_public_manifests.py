import csv
import re

from sagekeel import SagekeelError
from sagekeel.lint import check
from sagekeel.lint.findings import findings_of
from sagekeel.sources import load

VERDICTS = {
    frozenset(): "valid",
    frozenset({"SK405"}): "error: unfilled placeholder",
    frozenset({"SK410"}): "finding: fields that the CRD lacks",
    frozenset({"SK413"}): "finding: fields that the CRD lacks",
}


def verdict(file, crd):
    try:
        (document,) = load(file).documents
    except SagekeelError as error:
        return (
            "error: not YAML (stray diff header)"
            if ":1: This is not valid YAML" in str(error)
            else str(error)
        )
    codes = frozenset(problem.code.id for problem in check(document, crd=crd))
    codes -= {"SK432"}  # Three give a Hugging Face token without prefetch, which is a warning.
    return VERDICTS.get(codes, codes)


def test_each_public_manifest_gets_its_verdict_from_our_models_and_from_aws_crd(
    shared_data, aws_crds
):
    with (shared_data / "SOURCES.tsv").open() as table:
        rows = csv.DictReader(table, delimiter="\t")
        expected = {
            row["file"]: row["expected"] for row in rows if row["file"].startswith("manifests/")
        }
    assert len(expected) == len(list((shared_data / "manifests").iterdir()))
    for crd in (None, aws_crds):
        assert {file: verdict(shared_data / file, crd) for file in expected} == expected


def test_the_mistake_in_aws_own_example_is_found_and_its_right_place_named(shared_data, tmp_path):
    page = (shared_data.parent / "aws-pages" / "request-limits.zh.txt").read_text()
    example = re.search(r"^apiVersion:.*?\n\n", page, re.DOTALL | re.MULTILINE)[0]
    (tmp_path / "example.yaml").write_text(example)
    (document,) = load(tmp_path / "example.yaml").documents
    (finding,) = findings_of(document, check(document))
    assert finding.severity == "error"
    assert finding.path == "spec.modelSourceConfig.s3Storage.modelLocation"
    assert "modelLocation:" in example.splitlines()[finding.line - 1]
    assert finding.message.endswith("modelLocation belongs directly under spec.modelSourceConfig.")
