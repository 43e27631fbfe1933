import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image
from report.studies import dataset_in, high_snippets, planned, study_of

from r2rise.report.figures import FIGURES, Outline, draw, figures_for, write_figure

PAPER = {"learners": ("bc", "gail"), "paper_figures": True, "curves": {"shares": [30, 70], "repeats": 2}}


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    dataset = dataset_in(tmp_path_factory.mktemp("paper"), names=["$\\frac$", "b", "c"])
    return study_of(dataset, metric="info.is_success", **PAPER)


def words_of(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize(
    ("settings", "images", "names"),
    [
        ({}, False, "maps curves curation"),
        ({"curation": {"budget": 0}, "curves": {"shares": []}}, True, "maps frames"),
        (PAPER, False, "maps curves curation frames segments deviation transfer"),
        ({"groups": "operator"}, True, "groups curation"),
        ({"scorer": "rollouts"}, False, "maps"),
    ],
)
def test_a_study_draws_the_figures_that_it_has_findings_for(settings, images, names):
    reductions = {learner: design.reductions for learner, design in planned(**settings).items()}
    assert figures_for(Outline(reductions, settings.get("paper_figures", False), images)) == names.split()


@pytest.mark.parametrize(
    ("name", "rows"),
    [("maps", 384), ("curves", 20), ("frames", 16), ("segments", 40), ("deviation", 2), ("transfer", 3)],
)
def test_a_figure_needs_only_its_findings_and_names_the_unit(paper, name, rows):
    wanted = FIGURES[name].findings
    given = [type(each)(**vars(each) | {"findings": {key: each.findings[key] for key in wanted}}) for each in paper]
    figure, table = draw(name, given)
    assert {len(column) for column in table.values()} == {rows}
    assert "return" not in words_of(figure).replace("return while training", "")


def test_the_papers_formula_stands_beside_the_ranking(paper):
    figure, _ = draw("curves", paper)
    means = {(row["line"], row["percent_kept"]): row["mean"] for row in paper[0].findings["curves"].facts["rows"]}
    for axes, line in zip(figure.axes, ("most", "rise_most"), strict=False):
        assert list(axes.containers[0][0].get_ydata()) == [means[line, 30], means[line, 70]]
    assert "the paper's formula" in figure.axes[1].get_title()
    assert draw("deviation", paper)[1]["masks_alone"][0] == pytest.approx(1)


def test_figure_2b_has_the_best_and_the_worst_snippets(paper, tmp_path):
    table = write_figure(tmp_path / "frames.png", "frames", paper[:1])
    harmful = high_snippets(paper[0].dataset)[8 * table["episode"] + table["start"] // 5]
    assert list(harmful) == list(table["end"] == "worst") == [False] * 4 + [True] * 4
    assert Image.open(tmp_path / "frames.png").width > 1000


def test_figure_2b_names_the_action_under_each_picture(tmp_path):
    dataset = dataset_in(tmp_path, 2, images=True, discrete=True)
    figure, table = draw("frames", study_of(dataset, np.arange(16) < 4, masks=10, curation={"budget": 0}))
    frames, axes = table["start"][0] + np.arange(5), figure.axes[0]
    actions = np.array(["left", "stay", "right"])[dataset.actions[40 * table["episode"][0] + frames]]
    assert [label.get_text() for label in axes.get_xticklabels()] == list(map("{}: {}".format, frames, actions))
    greys = axes.images[0].get_array()[0, axes.get_xticks().astype(int), 0]
    assert list(greys) == pytest.approx(255 * np.sqrt(frames / frames.max()), abs=1)


def test_the_group_figure_marks_the_accused(tmp_path):
    dataset = dataset_in(tmp_path, operators=["ann", "bo", "cy"])
    results = study_of(dataset, np.arange(192) // 8 % 3 == 1, groups="operator", masks=24)
    figure, table = draw("groups", results)
    assert list(table["group"][table["accused"]]) == ["bo"]
    assert figure.axes[0].get_yticklabels()[0].get_text() == "bo (8)"
    assert draw("curation", results)[1]["stage"] == ["chosen", "all", "random"]


def test_knowing_which_figures_to_draw_does_not_import_matplotlib():
    check = "import sys, r2rise.report.figures; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
