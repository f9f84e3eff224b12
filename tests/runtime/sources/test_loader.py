import io
import json

import pytest
import yaml

from sagekeel import SagekeelError
from sagekeel.sources import load, read_values, scan
from sagekeel.sources.parsed import MAX_BYTES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_way_of_saving_a_file_gives_the_same_documents(
    write, definition, manifest, encoding, newline
):
    pipeline = json.dumps(definition, indent=1, ensure_ascii=False).replace("\n", newline)
    objects = yaml.safe_dump(manifest, allow_unicode=True, sort_keys=False).replace("\n", newline)
    [first] = load(write("nightly.json", pipeline.encode(encoding))).documents
    [second] = load(write("app.yaml", objects.encode(encoding))).documents
    assert (first.kind, first.name, first.data, first.line_of(("Steps",))) == (
        "pipeline",
        "nightly",
        definition,
        3,
    )
    assert (second.kind, second.name, second.data, second.line_of(("data",))) == (
        "manifest",
        "chat",
        manifest,
        5,
    )


def test_a_legacy_encoding_is_refused_with_the_line_and_the_fix(write):
    with pytest.raises(SagekeelError, match=r"app.yaml:2: .* Save the file as UTF-8"):
        load(write("app.yaml", "kind: A\n# 训练\n".encode("gbk")))


def test_a_dash_is_standard_input(monkeypatch, definition):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(definition).encode("utf-16")))
    )
    [document] = load("-").documents
    assert (document.file, document.name, document.data) == ("<stdin>", "stdin", definition)


def test_a_fragment_with_only_steps_is_a_definition(write):
    assert load(write("a.json", {"Steps": []})).documents[0].kind == "pipeline"


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_describe_pipelines_output_gives_its_definition_name_and_parallelism(
    write, definition, dump
):
    described = {
        "PipelineName": "weekly",
        "PipelineDefinition": json.dumps(definition),
        "ParallelismConfiguration": {"MaxParallelExecutionSteps": 2},
    }
    [document] = load(write("described", dump(described))).documents
    assert (document.name, document.data, document.parallelism) == ("weekly", definition, 2)


def test_a_definition_as_one_json_string_or_in_an_ack_resource_is_read(write, definition):
    text = json.dumps(definition)
    assert load(write("query.json", json.dumps(text))).documents[0].data == definition
    resource = {"kind": "Pipeline", "spec": {"pipelineName": "p", "pipelineDefinition": text}}
    assert load(write("ack.yaml", yaml.safe_dump(resource))).documents[0].data == definition


def test_a_list_from_kubectl_gives_each_item_with_its_own_lines_and_problems(write):
    text = "apiVersion: v1\nkind: List\nitems:\n- kind: A\n- kind: B\n  spec: 1\n  spec: 2\n"
    first, second = load(write("all.yaml", text)).documents
    assert (first.data, first.problems) == ({"kind": "A"}, ())
    assert [second.line_of(problem.path) for problem in second.problems] == [7]


def test_yaml_in_flow_style_is_not_taken_for_bad_json(write):
    assert read_values(write("a.yaml", "{kind: A,}")) == [{"kind": "A"}]


@pytest.mark.parametrize("text", ["# nothing\n---\n", "{}", "[]", "hello", '{"name": "a package"}'])
def test_a_file_with_nothing_to_check_is_an_error(write, text):
    with pytest.raises(SagekeelError, match="holds no pipeline definition"):
        load(write("file", text))


@pytest.mark.parametrize(
    ("name", "text", "cause"), [("a.json", "", "is empty"), ("main.tf", "x = 1", "not its source")]
)
def test_an_empty_file_or_terraforms_source_is_named_as_the_cause(write, name, text, cause):
    with pytest.raises(SagekeelError, match=cause):
        load(write(name, text))


def test_keys_in_the_wrong_case_are_named_as_the_cause(write):
    with pytest.raises(SagekeelError, match="letter case"):
        load(write("a.json", {"version": "2020-12-01", "steps": []}))


def test_a_missing_file_or_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(SagekeelError, match="No such file"):
        load(tmp_path / "gone.json")
    with pytest.raises(SagekeelError, match="holds no pipeline definition"):
        load(tmp_path)


def test_an_empty_path_is_not_the_current_folder():
    with pytest.raises(SagekeelError, match="path is empty"):
        load("")


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(SagekeelError, match="64 MiB"):
        load(tmp_path / "big.json")


def test_a_folder_gives_every_good_file_and_names_the_broken_one(
    write, tmp_path, definition, manifest
):
    write("a/broken.json", "{")
    write("b/nightly.JSON", definition)
    write("chat.yml", manifest)
    write("package.json", {"name": "other"})
    write("node_modules/copy.json", definition)
    write(".git/copy.json", definition)
    (tmp_path / "loop").symlink_to(tmp_path)
    loaded = scan(tmp_path)
    assert [document.name for document in loaded.documents] == ["nightly", "chat"]
    assert len(loaded.errors) == 1
    with pytest.raises(SagekeelError, match=r"broken\.json:1"):
        load(tmp_path)
