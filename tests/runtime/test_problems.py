import pytest

from sagekeel.problems import closest


@pytest.mark.parametrize("typo", ["Xrain250", "Train25O0", "train250", "Trian250"])
def test_a_misspelling_is_found_among_hundreds_of_names(typo):
    assert (
        closest(typo, [f"{kind}{n}" for kind in ("Prepare", "Train") for n in range(500)])
        == "Train250"
    )
