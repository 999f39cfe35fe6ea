import mcstudy


def test_the_oracle_is_exact_and_selection_undercovers(tmp_path):
    settings = {"direction": ["backward"], "criterion": ["BIC"], "replications": 3000}
    results = mcstudy.run("stepwise", **settings, noise=[0.01, 1.0], jobs=1, out=tmp_path / "r")
    summary = results.summary().dropna(subset="value").fillna({"target": ""})
    found = summary.set_index(["method", "noise", "measure", "target"])

    def near(key, want):
        return abs(found.loc[key].value - want) <= 4 * found.loc[key].mcse

    assert near(("oracle", 1.0, "coverage", "ppgdp"), 0.95)
    assert near(("oracle", 1.0, "bias", "infantMortality"), 0)
    assert found.value["oracle", 1.0, "mean_true_model", ""] == 1
    assert found.value["selection", 1.0, "coverage", "ppgdp"] < 0.6
    # With little noise no true term is lost, and BIC keeps each null slope with probability
    # P(F(1, 187) > 187 (193^(1/193) - 1)) = 0.024; it keeps region's five df almost never.
    assert near(("selection", 0.01, "mean_true_model", ""), (1 - 0.024) ** 2)
