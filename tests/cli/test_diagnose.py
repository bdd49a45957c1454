import math

import pytest

import sepset as ss


def entropy(p):
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p)


def test_the_record_holds_bayes_rule_and_the_information(sepset):
    found = sepset.json("diagnose student intelligence -g sat=HIGH -g Difficulty=easy")
    high = 0.3 * 0.8 / (0.3 * 0.8 + 0.7 * 0.05)
    assert (found["conflict"], found["target"]) == (None, "Intelligence")
    assert (found["prior"]["high"], found["posterior"]["high"]) == pytest.approx((0.3, high))
    score, difficulty = found["influences"]
    assert (score["name"], score["value"], difficulty["shift"]) == ("SAT", "high", 0)
    assert (score["without"]["high"], score["alone"]["high"]) == pytest.approx((0.3, high))
    assert score["shift"] == pytest.approx(high - 0.3)
    assert found["entropy"] == pytest.approx(entropy(high))
    assert [each["name"] for each in found["candidates"]] == ["Grade", "Letter"]


def test_candidates_can_be_chosen_and_cut_short(sepset):
    (best,) = sepset.json("diagnose student Intelligence --among Letter,SAT --top 1")["candidates"]
    bits = entropy(0.275) - 0.3 * entropy(0.8) - 0.7 * entropy(0.05)
    assert (best["name"], best["bits"]) == ("SAT", pytest.approx(bits))
    assert sepset.text("diagnose student Intelligence --top 1").endswith("... and 2 more\n")


def test_an_intervention_is_no_finding(sepset):
    found = sepset.json("diagnose student Intelligence --do Grade=C --likelihood SAT=1,3")
    assert [each["value"] for each in found["influences"]] == [{"low": 1, "high": 3}]
    assert {each["bits"] for each in found["candidates"] if each["name"] != "SAT"} == {0}


@pytest.mark.parametrize("target", ["", "dysp"])
def test_impossible_evidence_gets_its_conflict(sepset, target):
    line = f"diagnose asia {target} -g smoke=yes -g tub=yes -g xray=no -g either=no"
    assert sepset.json(line) == {"conflict": {"tub": "yes", "either": "no"}}
    assert "rules out tub=yes and either=no together" in sepset.text(line)


def test_possible_evidence_has_no_conflict(sepset):
    assert sepset.json("diagnose misconception -g A=1") == {"conflict": None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Grade,SAT", "one variable"),
        ("Grade=A", "write --given"),
        ("--top 3", "need a TARGET"),
        ("Grade --among Luck", "no variable 'Luck'"),
    ],
)
def test_mistakes_are_named(sepset, arguments, message):
    assert message in sepset.error(f"diagnose student {arguments}")


def test_a_model_that_is_wide_without_its_findings_says_so(sepset, dense_field):
    line = f"diagnose {dense_field} 0 " + " ".join(f"-g {at}=0" for at in range(2, 70))
    assert sepset.error(line).startswith("Weighing the evidence means leaving findings out")


@pytest.fixture
def labelled(sepset):
    smoker = ss.Variable("S", ["yes", "no"], label="Smoker, ever?")
    cancer = ss.Variable("L", ["yes", "no"], label="肺癌")
    fever = ss.Variable("body_heat", ["low", "high"], label="Body heat", cuts=[37.5])
    tables = [
        ss.CPD(smoker, [0.5, 0.5]),
        ss.CPD(cancer, [[0.1, 0.9], [0.01, 0.99]], parents=[smoker]),
        ss.CPD(fever, [[0.4, 0.6], [0.8, 0.2]], parents=[cancer]),
    ]
    ss.save(model := ss.BayesianNetwork(tables), "m.json")
    return model


def test_a_label_stands_for_its_name_and_is_shown(sepset, labelled):
    assert labelled.query("肺癌", {"smoker, EVER?": "yes"})["yes"] == pytest.approx(0.1)
    found = sepset.json("query m.json 肺癌 -g 'Smoker, ever?=no'")["marginals"]
    assert found == {"L": pytest.approx({"yes": 0.01, "no": 0.99})}
    first, second = sepset.text("query m.json L").splitlines()
    assert (first[:13], second[:14]) == ("L (肺癌)  yes  ", "          no  ")  # four columns wide
    assert "\nS (Smoker, ever?)  0." in sepset.text("diagnose m.json L --among 'Smoker, ever?'")
    assert "S (Smoker, ever?)" in sepset.text("explain m.json")
    assert sepset.text("independent m.json S 'Body heat' --given 肺癌").startswith("Yes")
    assert sepset.text("draw m.json --to dot -g 肺癌") == sepset.text("draw m.json --to dot -g L")
    table = sepset.text("info m.json")
    assert "Smoker, ever?" in table
    assert "Body heat" not in table  # it says no more than the name
    assert sepset.json("info m.json")["variables"]["L"]["label"] == "肺癌"


def test_a_name_beats_a_label_and_a_shared_label_is_refused():
    a, b, c = (ss.Variable(name, 2, label=text) for name, text in ("Ab", "Bx", "Cx"))
    model = ss.BayesianNetwork([ss.CPD(v, [p, 1 - p]) for v, p in ((a, 0.1), (b, 0.2), (c, 0.3))])
    assert model.query("b")["0"] == pytest.approx(0.2)
    with pytest.raises(ss.EvidenceError, match="could mean 'B' or 'C'"):
        model.query("x")


@pytest.mark.parametrize(("number", "state"), [(39, "high"), (37.5, "low"), (-3, "low")])
def test_a_number_falls_in_the_bin_that_predict_gives_it(sepset, labelled, number, state):
    assert sepset.json(f"query m.json -g body_heat={number}")["marginals"]["body_heat"][state] == 1
    expected = labelled.predict({"body_heat": [number]}, "L").values[0]
    assert labelled.query("L", {"body_heat": number}).values == pytest.approx(expected)
    assert "A number such as 37.5" in sepset.error("query m.json -g body_heat=nan")


def test_among_many_states_the_likeliest_come_first(sepset):
    fault = ss.CPD(ss.Variable("Fault", 20), [at / 190 for at in range(20)])
    ss.save(model := ss.BayesianNetwork([fault]), "m.json")
    lines = sepset.text("diagnose m.json Fault").splitlines()
    assert lines[0].startswith("Fault  19  0.1000")
    assert lines[10] == f"... and 10 more states, with {45 / 190:.4f} in all"
    assert repr(model) == "<BayesianNetwork: 1 variable, 0 arcs, 19 parameters>"


def test_slips_get_a_suggestion(sepset, labelled):
    assert "Did you mean 'diagnose'?" in sepset.error("diagnoze m.json")
    assert sepset.error("diagnose m").endswith("Did you mean m.json?")
    assert "is an input too" in sepset.error("convert m.json m.json")
    with pytest.raises(ss.FormatError, match="the model first"):
        ss.save("m.json", labelled)
