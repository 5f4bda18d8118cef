import pytest

from tests.support.commands import call


@pytest.mark.slow
def test_a_study_of_the_service_is_held_against_a_bundle_or_another(
    capfd, service, model, tmp_path
):
    server = "--server", service.url
    for name, space in ("fast", "int8"), ("slow", "fp16"):
        flags = "--board", "sim:agx-orin", "--space", space, "--timing-only", "--trials", 2
        assert call(capfd, "search", model, "--study", name, *flags, *server).status == 0
    call(capfd, "export", "fast", "--out", tmp_path / "fast", *server)
    gate = *server, "--max-slowdown", "5%", "--json"
    both = call(capfd, "compare", "fast", "slow", *gate)
    assert both.status == 3 and both.json["layers"]
    assert call(capfd, "compare", tmp_path / "fast", "fast", *gate).json["slowdown"] == 0
    assert call(capfd, "compare", "fast", "gone", *gate).status == 2
