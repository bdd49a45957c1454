from pathlib import Path

import pytest

import sepset as ss

TEXT = "The DT B-NP\ndog NN I-NP\nran VB B-VP\n\nCats NN B-NP\nsleep VB B-VP\n\n"


@pytest.fixture
def trained(sepset):
    Path("train.txt").write_text(TEXT)
    return sepset.json("crf train train.txt model.npz --l2 0.1")


def test_training_saves_what_python_would_fit(trained):
    rows = [[line.split() for line in block.split("\n")] for block in TEXT.strip().split("\n\n")]
    y = [[row[2] for row in sentence] for sentence in rows]
    expected = ss.ChainCRF.fit(rows, y, l2=0.1, template="chunking")
    assert dict(ss.load("model.npz").state_weights) == pytest.approx(dict(expected.state_weights))
    assert (trained["tokens"], trained["objective"]) == (5, pytest.approx(expected.objective))


def test_tagging_adds_a_column_with_or_without_labels(sepset, trained):
    Path("new.txt").write_text("Dogs\tNN\nran\tVB\n")
    assert sepset.text("crf tag model.npz new.txt") == "Dogs\tNN\tB-NP\nran\tVB\tB-VP\n\n"
    sepset.text("crf tag model.npz train.txt --marginals -o tagged.txt")
    *cells, chance = Path("tagged.txt").read_text().split("\n")[1].split()
    assert cells == ["dog", "NN", "I-NP", "I-NP"]
    expected = ss.load("model.npz").marginals([[["The", "DT"], ["dog", "NN"], ["ran", "VB"]]])
    assert float(chance) == pytest.approx(expected[0][1, 2], abs=1e-6)


def test_evaluation_counts_tokens_and_chunks(sepset, trained):
    Path("test.txt").write_text(TEXT.replace("NN I-NP", "NN B-NEW"))
    found = sepset.json("crf eval model.npz test.txt")
    assert (found["accuracy"], found["chunks"]["precision"], found["chunks"]["recall"]) == (
        0.8,
        0.75,
        0.6,
    )
    assert found["by_type"]["VP"]["f1"] == 1


def test_well_formed_labels_can_be_asked_for(sepset):
    ss.save(ss.ChainCRF({("a", "I-X"): 2, ("a", "B-X"): 1}, {}), "model.npz")
    Path("items.txt").write_text("?\ta\n?\ta\n")
    assert sepset.text("crf tag model.npz items.txt").split() == ["I-X", "I-X"]
    assert sepset.text("crf tag model.npz items.txt --well-formed").split() == ["B-X", "I-X"]


def test_crfsuite_data_may_be_partly_labelled(sepset):
    Path("items.txt").write_text("A\ta:2\n?\tb\n\nC\tb\n")
    sepset.text("crf train items.txt model.npz --format crfsuite --unlabelled ?")
    assert ss.load("model.npz").labels == ("A", "C")
    found = sepset.json("crf eval model.npz items.txt --unlabelled ?")
    assert (found["tokens"], found["accuracy"], found["chunks"]) == (2, 1, None)


def test_a_template_comes_from_a_file(sepset, trained):
    Path("mine").write_text("columns word tag\ntag[0]\n")
    sepset.text("crf train train.txt model.npz --template mine")
    assert list(ss.load("model.npz").strongest("B-VP")) == ["tag[0]=VB"]


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("crf train model.npz train.txt", "", "must end in .npz"),
        ("crf train train.txt nowhere/model.npz", "", "there is no folder"),
        ("crf train train.txt m.npz --template other", "", "The templates are chunking, words"),
        ("crf train x m.npz --template chunking", "a X\n", "(w, pos) and then the label"),
        ("crf train x m.npz", "A\tw=a\nB\tw=b\n", "Say --format crfsuite"),
        ("crf tag model.npz x", "dog\n", "has 1 column"),
        ("crf tag train.txt train.txt", "", "not an .npz file"),
        ("crf tag model.npz train.txt -o model.npz", "", "would be lost"),
        ("crf tag model.npz train.txt -o ./train.txt", "", "would be lost"),
        ("crf eval model.npz x", "dog NN X\n", "No token in x has one of the model's labels"),
        ("info model.npz", "", "holds a ChainCRF"),
    ],
)
def test_a_mistake_is_named(sepset, trained, line, content, message):
    Path("x").write_text(content)
    assert message in sepset.error(line)


def test_chunks_of_no_type_have_a_named_row(sepset):
    Path("bare.txt").write_text("a B\nb I\nc O\n")
    sepset.text("crf train bare.txt bare.npz")
    assert "\nuntyped " in sepset.text("crf eval bare.npz bare.txt")


WORDS = "Acme N\nCorp. N\ndid V\nn't R\npay V\n. P\n\nIt N\nran V\n, P\nAcme N\n's G\nvan N\n. P\n"
TREEBANK = """\
# text = Vámonos al mar
1-2 Vámonos _ _ _ _ _ _ _ _
1 Vamos ir VERB _ _ 0 root _ _
2 nos nosotros PRON _ _ 1 obj _ _
2.1 va ir AUX _ _ _ _ 1:conj _
3 # # SYM _ _ 1 punct _ SpaceAfter=No

""".replace(" ", "\t").replace("#\ttext\t=\tVámonos\tal\tmar", "# text = Vámonos al mar")


def test_plain_text_is_split_as_the_training_data_was(sepset):
    Path("words.txt").write_text(WORDS)
    assert "words, which reads w" in sepset.text("crf train words.txt m.npz --l2 0.01")
    Path("new.txt").write_text("Acme Corp. didn't pay.\nIt ran, Acme's van.\n")
    assert sepset.text("crf tag m.npz new.txt --format text") == WORDS + "\n"


def test_plain_text_is_not_taken_for_columns(sepset, trained):
    Path("one.txt").write_text("The dog ran\n")
    Path("two.txt").write_text("The dog ran\nCats sleep all day and night\n")
    for name in ("one.txt", "two.txt"):
        assert "--format text" in sepset.error(f"crf tag model.npz {name}")
    assert sepset.text("crf tag model.npz one.txt --format conll").startswith("The dog ran B-")
    assert "--template words" in sepset.error("crf tag model.npz one.txt --format text")
    assert "The model comes first" in sepset.error("crf tag one.txt model.npz")


def test_conllu_is_tagged_in_place(sepset):
    Path("a.conllu").write_text(TREEBANK, encoding="utf-8")
    assert sepset.json("crf train a.conllu m.npz --l2 0.01")["tokens"] == 3
    assert ss.load("m.npz").labels == ("PRON", "SYM", "VERB")
    assert sepset.json("crf eval m.npz a.conllu")["accuracy"] == 1
    blank = TREEBANK.replace("VERB", "_").replace("PRON", "_").replace("SYM", "X")
    Path("b.txt").write_text(blank, encoding="utf-8")
    assert sepset.text("crf tag m.npz b.txt --format conllu") == TREEBANK
    assert "SpaceAfter=No|Probability=0." in sepset.text("crf tag m.npz a.conllu --marginals")
    assert "--format conllu" in sepset.error("crf tag m.npz b.txt")
    Path("c.conllu").write_text(TREEBANK.replace("obj\t", ""), encoding="utf-8")
    assert sepset.error("crf eval m.npz c.conllu").startswith("c.conllu, line 4: in CoNLL-U")


def test_a_model_with_no_template_says_what_it_needs(sepset):
    ss.save(ss.ChainCRF.fit([[{"w": "a"}]], [["X"]]), "m.npz")
    Path("new.txt").write_text("a\n")
    for option in ("", "--format text"):
        assert "has no template" in sepset.error(f"crf tag m.npz new.txt {option}")
