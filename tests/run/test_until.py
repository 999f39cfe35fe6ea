import pytest
from running import MEANS, assert_same_rows, write_study

import mcstudy

pytestmark = pytest.mark.usefixtures("here")

UNTIL = {"measure": "bias", "mcse": 0.01, "min": 100}
SCHEDULE = [100, 130, 169, 220, 286, 372, 484, 630, 819, 1065, 1385, 1801, 2342, 3045, 3959]


def test_each_scenario_stops_at_the_first_scheduled_count_that_is_enough():
    study = write_study(MEANS)
    found = mcstudy.run(study, n=[5, 40, 400], until=UNTIL, jobs=1, out="straight").replications
    for _, scenario in found.groupby("n"):
        worst = [scenario[scenario.replication < k].groupby("method").estimate.sem().max() for k in SCHEDULE]
        assert scenario.replication.max() + 1 == next(
            k for k, mcse in zip(SCHEDULE, worst, strict=True) if mcse <= 0.01
        )
    mcstudy.run(study, n=[5, 40], replications=150, out="interrupted")
    mcstudy.run(study, n=5, methods="mean", replications=1700, out="interrupted")
    mcstudy.run(study, n=[5, 40, 400], until=UNTIL, jobs=2, out="interrupted")
    assert_same_rows("straight", "interrupted")


def test_the_maximum_is_kept_and_reported(cli):
    code, _, errors = cli(
        "run", write_study(MEANS), "until.measure=coverage", "until.mcse=0.001", "until.max=500"
    )
    assert code == 0 and "still above 0.001 at the maximum of 500" in errors
    assert mcstudy.load("results/study").replications.replication.max() == 499


def test_a_share_that_is_still_one_does_not_count_as_certain():
    until = {"measure": "rejection", "mcse": 0.002, "min": 10}
    frame = mcstudy.run(write_study(MEANS), mu=50, methods="mean", until=until).replications
    assert 750 <= len(frame) < 1000


def test_a_measure_that_no_method_gives_is_an_error():
    with pytest.raises(mcstudy.StudyError, match="no method gives coverage"):
        mcstudy.run(write_study(MEANS), methods="trimmed", until={"measure": "coverage", "mcse": 0.01})
