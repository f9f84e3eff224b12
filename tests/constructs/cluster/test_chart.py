import pytest

from sagekeel_cdk.cluster.chart import built_chart

CHART = """\
name: hyperpod
dependencies:
  - {name: operator, repository: "file://charts/in-another-folder"}
  - {name: device-plugin, repository: "https://charts.example"}
  - {name: device, repository: "https://charts.example", condition: device.enabled}
"""


@pytest.fixture
def unbuilt(tmp_path):
    (tmp_path / "Chart.yaml").write_text(CHART)
    (tmp_path / "charts/in-another-folder").mkdir(parents=True)
    (tmp_path / "charts/in-another-folder/Chart.yaml").write_text("name: operator\n")
    return tmp_path


@pytest.mark.parametrize("given", [None, "", "no/such/folder", "README.md"])
def test_a_missing_chart_says_how_to_get_it(given):
    with pytest.raises(
        ValueError, match=r"(?s)dependencies_chart.*git clone.*helm dependency update"
    ):
        built_chart(given)


def test_an_unbuilt_chart_names_what_it_lacks_and_the_command(unbuilt):
    with pytest.raises(
        ValueError, match=r"lacks device-plugin, device\. Run `helm dependency update`"
    ):
        built_chart(unbuilt)


def test_an_archive_does_not_stand_for_a_chart_whose_name_it_merely_starts_with(unbuilt):
    (unbuilt / "charts/device-plugin-0.16.1.tgz").touch()

    with pytest.raises(ValueError, match=r"lacks device\."):
        built_chart(unbuilt)


def test_a_built_chart_is_taken_however_it_was_saved_or_named(unbuilt, monkeypatch):
    (unbuilt / "charts/device-plugin-0.16.1.tgz").touch()
    (unbuilt / "charts/device-v1.2.0-rc.1.tgz").touch()
    (unbuilt / "Chart.yaml").write_text(CHART, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("HOME", str(unbuilt.parent))

    assert built_chart(f"~/{unbuilt.name}/") == unbuilt


@pytest.mark.parametrize(
    "text", [b"", b"[1]", b"name: [", b"\xff\x00\x80", b"name: a\ndependencies: [b]"]
)
def test_a_broken_chart_file_is_named(tmp_path, text):
    (tmp_path / "Chart.yaml").write_bytes(text)

    with pytest.raises(ValueError, match=r"Chart\.yaml (cannot be read|is not a Helm chart)"):
        built_chart(tmp_path)
