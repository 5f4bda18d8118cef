"""Studies in a real PostgreSQL server, and in optuna-dashboard."""

import json
import stat
from contextlib import closing
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest

import dlasplit
from tests.support.boards import Scripted, at_latency, number_of
from tests.support.commands import call
from tests.support.namespace_cluster.postgres import PASSWORD, Postgres, programs

pytestmark = pytest.mark.slow

SEARCH = {"timing_only": True, "sampler": "random"}


@pytest.fixture(scope="module")
def database():
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    with closing(Postgres()) as server:
        yield server


def dashboard(url, path):
    environment = {"PATH_INFO": path}
    setup_testing_defaults(environment)
    app = optuna_dashboard.wsgi(optuna.storages.RDBStorage(url))
    return json.loads(b"".join(app(environment, lambda *_: None)))


def test_a_study_in_postgresql_finds_what_one_in_sqlite_does(model, tmp_path, database):
    urls = {"a": f"sqlite:///{tmp_path}/a/study.db", "b": database.url.replace(":", "+psycopg:", 1)}
    found = [
        dlasplit.search(model, tmp_path / name, board=Scripted(), trials=5, storage=url, **SEARCH)
        for name, url in (("a", None), ("b", database.url))
    ]
    assert found[0] == found[1] == dlasplit.status(tmp_path / "b")
    assert not (tmp_path / "b/study.db").exists()
    assert stat.S_IMODE((tmp_path / "b/storage.json").stat().st_mode) == 0o600
    for url in urls.values():
        study = dashboard(url, "/api/studies")["study_summaries"][-1]["study_id"]
        assert len(dashboard(url, f"/api/studies/{study}")["trials"]) == 5


def test_the_dashboard_shows_the_trials_that_keep_the_limits_and_our_choice(model, study):
    def lucky_first_timing(job, measured):
        return not job.engine and number_of(job) == 3 and at_latency(measured, 0.1)

    summary = dlasplit.search(model, study, board=Scripted(lucky_first_timing), trials=6, **SEARCH)

    url = f"sqlite:///{study}/study.db"
    shown = dashboard(url, "/api/studies/1")
    attributes = {attribute["key"]: attribute["value"] for attribute in shown["user_attrs"]}
    optunas_best = optuna.load_study(study_name="dlasplit", storage=url).best_trial
    assert optunas_best.number == 3 != summary.best.trial
    assert attributes["dlasplit:best_trial"] == str(summary.best.trial)
    assert attributes["dlasplit:goal"] == str(summary.goal)
    feasible = {trial["number"] for trial in shown["trials"] if max(trial["constraints"]) <= 0}
    assert feasible == set(json.loads(attributes["dlasplit:trials_within_limits"]))
    assert summary.baselines["fallback-int8"].trial in feasible
    assert summary.baselines["gpu-int8"].trial not in feasible


def test_a_build_that_ends_while_the_database_is_down_is_not_built_again(model, study, database):
    def crash_in_the_third(job, _):
        if number_of(job) == 2:
            database.crash()

    with pytest.raises(dlasplit.RunError, match="once it is back") as raised:
        dlasplit.search(
            model,
            study,
            board=Scripted(crash_in_the_third),
            trials=4,
            storage=database.url,
            **SEARCH,
        )
    assert PASSWORD not in str(raised.value)
    database.start()
    board = Scripted()
    assert dlasplit.resume(study, board=board).trials.complete == 4
    assert list(map(number_of, board.built)) == [3]


def test_a_wrong_url_or_password_is_bad_input(capfd, model, study, database):
    for url in (
        "mysql://me:secret@/db",
        database.url.replace(PASSWORD, "secret"),
        "postgres://me:secret@h:x/",
    ):
        ran = call(capfd, "search", model, "--study", study, "--storage", url)
        assert ran.status == 2 and "secret" not in ran.err and not study.exists()
