import shutil

import pytest
from helpers import ROOT

from r2rise import usercode
from r2rise.config import Config
from r2rise.data.formats import FORMATS
from r2rise.pipeline import code
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.study import check_study


def test_editing_an_imported_helper_changes_the_digest_but_a_comment_does_not(tmp_path):
    def digests():
        return code.reached_from(["pack.model:Model"], code.users_code("pack.model:Model"))

    (tmp_path / "pack").mkdir()
    sources = {"__init__": "raise SystemExit", "model": "from . import helper\nimport numpy", "helper": "", "other": ""}
    for name, text in sources.items():
        (tmp_path / "pack" / f"{name}.py").write_text(text)
    usercode.search_in([str(tmp_path)])
    before = digests()
    (tmp_path / "pack" / "other.py").write_text("x = 1")
    (tmp_path / "pack" / "helper.py").write_text('"""Helps."""\n\n# and says so\n')
    assert digests() == before
    (tmp_path / "pack" / "helper.py").write_text("x = 1")
    assert digests() != before


@pytest.fixture
def redone(tmp_path, monkeypatch):
    """The steps of a study of three learners whose keys change with a line added to one of r2rise's own files."""
    package = shutil.copytree(
        ROOT / "src" / "r2rise", tmp_path / "r2rise", ignore=shutil.ignore_patterns("weights", "*.pyc")
    )
    monkeypatch.setattr(code, "PACKAGE", package)
    monkeypatch.setattr(code, "PARSED", package / "__pycache__" / "digests.json")

    def steps(**settings):
        plan = Plan(check_study(Config(learners=["bc", "gail", "toy:Linear"], **settings), [], tmp_path / "cache"))
        named = {(node.batch.learner, node.batch.name): node for each in plan.experiments for node in each.batches}
        named |= {(each.learner, name): node for each in plan.experiments for name, node in each.findings.items()}
        named |= {"demos": plan.sources[0].demos, "report": plan.report}
        return {name: node.key for name, node in named.items()}

    def redone(file, line="EDITED = True", **settings):
        before = steps()
        with (package / file).open("a") as stream:
            stream.write(f"{line}\n")
        return {name for name, key in steps(**settings).items() if key != before[name]}

    return redone


def test_an_edit_to_r2rise_redoes_what_depends_on_it_and_no_more(redone):
    assert redone("learners/mlp.py", "# a remark") == set()
    assert redone("report/write.py") == {"report"}
    after_the_estimator = redone("attribution/estimators.py")
    assert {("bc", "map"), ("gail", "map"), ("bc", "check")} <= after_the_estimator
    assert not {"demos", ("bc", "random"), ("bc", "controls"), ("bc", "subsets")} & after_the_estimator
    for file, own, other in [("learners/mlp.py", "bc", "toy:Linear"), ("learners/lean_ppo.py", "gail", "bc")]:
        after_the_learner = redone(file)
        assert (own, "random") in after_the_learner
        assert not {"demos", (other, "random"), (other, "summary")} & after_the_learner
    assert {("bc", "random"), ("gail", "random")} <= redone("scoring/simulated.py")


def test_a_setting_redoes_what_depends_on_it_and_no_more(redone):
    assert redone("__main__.py", name="other", device="cpu", retrain_seconds=3) == {"report"}
    evaluated = redone("__main__.py", random_actions=0.5)
    assert (("bc", "random") in evaluated, "demos" in evaluated) == (True, False)


def test_a_reader_that_is_imported_by_name_counts(tmp_path):
    plan = Plan(check_study(Config(env="CartPole-v1", demos=str(ROOT / "README.md")), [], tmp_path))
    assert {f"r2rise.data.formats.{name}" for name in FORMATS} <= plan.sources[0].demos.code.keys()
