"""Every saved file of `doctor --deep` in this folder, replayed through today's parsers.

doctor-1-double.json comes from the TensorRT double of the tests, and says nothing about a real
board. The name of any other file says which TensorRT and machine it comes from.
"""

import json
from pathlib import Path

import pytest

from dlasplit.doctor import evaluate_rules
from dlasplit.doctor.evaluate import evaluate
from dlasplit.doctor.recording import read_report
from dlasplit_spaces.errors import InputError

FOLDER = Path(__file__).parent
DOUBLE = FOLDER / "doctor-1-double.json"


def verdicts(findings):
    """Wording may change, and so may the rule table, which such files are there to correct."""
    return [(f.topic, f.state) for f in findings if f.topic != evaluate_rules.TOPIC]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("doctor-*.json")), ids=lambda path: path.name)
def test_a_saved_report_replays_to_its_findings(path):
    report = read_report(path)
    replayed = evaluate(report.recording)
    assert verdicts(replayed) == verdicts(report.findings)
    has_rules = any(finding.topic == evaluate_rules.TOPIC for finding in replayed)
    assert has_rules == bool(report.recording.machine.dla_cores)


def test_a_report_in_a_later_format_is_refused(tmp_path):
    later = tmp_path / "doctor.json"
    later.write_text(json.dumps(json.loads(DOUBLE.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="format 1"):
        read_report(later)
