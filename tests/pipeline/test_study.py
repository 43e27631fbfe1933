import contextlib
import importlib.util
import os
import re

import pytest
import yaml
from helpers import ROOT
from pydantic import BaseModel

from r2rise import usercode
from r2rise.config import Config
from r2rise.errors import InputError
from r2rise.pipeline import frozen
from r2rise.pipeline.graph import Graph
from r2rise.pipeline.jobs.environment import claim_gpu
from r2rise.pipeline.study import load_study
from r2rise.report.page import config_text


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **given):
        (tmp_path / "sub").mkdir(exist_ok=True)
        (tmp_path / "sub" / "mine.yaml").write_bytes(text.encode())
        return load_study([tmp_path / "sub" / "mine.yaml"], given, ROOT)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mask: 5", "mask: unknown key. Did you mean masks?"),
        ("bc: {stepz: 5}", "bc.stepz: unknown key. Did you mean steps?"),
        ("masks: many", "masks: Input should be a valid integer"),
        ("masks: yes", "masks: give a number"),
        ("masks: 5\nmasks: 6", "masks is set twice"),
        ("masks: 200000", "past the limit of 100,000. Lower masks"),
        ("levels: [0.5]", "levels: Input should be a valid integer"),
        ("levels: [100]", "levels: Input should be less than or equal to 99"),
        ("seeds: [1, 1]", "seeds: list each entry once"),
        ("bc: {lr: .nan}", "bc.lr"),
        ("bc: {early_stop: 0.1}", "bc.early_stop: only bc on images"),
        ("env: LunarLandr-v3", "env: 'LunarLandr-v3' is unknown"),
        ("env: nowhere:Env-v0", "env: there is no module 'nowhere'"),
        ("env_kwargs: {wings: 2}", "wings"),
        ("env: CartPole-v1\ndemos: gone.npz", "sub/gone.npz' does not exist"),
        ("demos: mine.yaml", "env: is missing"),
        ("learners: [dagger]", "learners: use bc, gail, imitation_bc"),
        ("expert: {policy: gone.zip}", "expert.policy"),
        ("name: ../elsewhere", "name: it names one folder"),
        ("name: .cache", "name: it names one folder"),
        ("curation: {budget: 5}", "at least 40"),
        ("overrides: [{learner: bc, set: {snippet: 5}}]", "cannot differ between learners"),
        ("overrides: [{env: CartPole-v1, set: {masks: 5}}]", "is not in this study"),
        ("overrides: [{set: {mask: 5}}]", "overrides.set.mask: unknown key"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_a_study_cannot_read_results_that_it_would_replace(load, tmp_path):
    (tmp_path / "results" / "mine").mkdir(parents=True)
    (tmp_path / "results" / "mine" / "curated.npz").touch()
    with pytest.raises(InputError, match="another name"):
        load("env: CartPole-v1", demos="results/mine/curated.npz")
    assert load("env: CartPole-v1", demos="results/mine/curated.npz", name="next").config.name == "next"


def test_a_slow_learner_gets_a_job_for_each_mask(load):
    (experiment,) = Graph(load("learners: toy:Linear\nretrain_seconds: 900")).experiments
    assert len(experiment.random[0].cover()) == 100


def test_files_as_people_type_them(load):
    typed = load('\ufeffenv: CartPole-v1\r\nlevels: 30\r\nbc: {lr: 1e-3, steps: "50"}\r\nrecord:\r\n').config
    assert typed == Config(name="mine", env=["CartPole-v1"], levels=[30], bc={"lr": 0.001, "steps": 50})


def test_keyword_arguments_keep_their_types_all_the_way_to_a_job(load, monkeypatch):
    monkeypatch.setenv(frozen.STUDY_FILE, "")
    text = "env: Pendulum-v1\nlearners: toy:Linear\nlearner_kwargs: {toy:Linear: {ridge: 1e-3, weights: {0: .inf}}}"
    frozen.freeze(load(text, env_kwargs={"g": "5.5"}), current=False)
    config = frozen.thaw().config
    assert config.env_kwargs == {"g": 5.5}
    assert config.learner_kwargs == {"toy:Linear": {"ridge": 0.001, "weights": {0: float("inf")}}}


def test_the_default_study_does_not_leak_into_another(load):
    assert load_study([], {"masks": "30"}, ROOT).config.record.planted_share > 0
    for other in (load_study([], {"env": "CartPole-v1"}, ROOT), load("masks: 30")):
        assert (other.config.record.planted_share, other.config.max_episode_steps) == (0, None)


def test_overrides_apply_in_order(load):
    study = load("""
        env: [CartPole-v1, Pendulum-v1]
        learners: [bc, gail]
        masks: 10
        overrides:
          - {env: Pendulum-v1, set: {masks: 20, snippet: 3}}
          - {env: Pendulum-v1, learner: gail, set: {masks: 30}}
    """)
    assert [(e.config.masks, e.config.snippet) for e in Graph(study).experiments] == [
        (10, 10),
        (10, 10),
        (20, 3),
        (30, 3),
    ]


def test_the_published_config_is_the_same_study(load):
    study = load((ROOT / "studies" / "paper-workstation.yaml").read_text())
    assert Graph(load(config_text(study.config))).published == Graph(study).published


def test_the_papers_study_has_10000_retrains_and_shipped_experts():
    graph = Graph(load_study([ROOT / "studies" / "paper.yaml"], {}, ROOT))
    assert sum(batch.count for experiment in graph.experiments for batch in experiment.random) == 10_000
    assert all(source.shipped_expert.stat().st_size < 4e6 for source in graph.sources)
    figures = {path.stem for path in graph.published if path.suffix == ".png"}
    assert figures == {"maps", "frames", "segments", "curves", "deviation", "transfer"}


def test_one_setting_retrains_the_shipped_expert():
    shipped, afresh = (
        Graph(load_study([], {"expert": {"pretrained": flag}}, ROOT)).sources[0] for flag in (True, False)
    )
    assert (shipped.expert_inputs, afresh.expert_inputs) == ([], [afresh.expert / "expert.npz"])


@pytest.mark.parametrize("budget", [40, 99, 300, 1001])
def test_curation_stays_within_its_budget(load, budget):
    batches = Graph(load(f"curation: {{budget: {budget}}}")).experiments[0].curation_batches
    assert 0.9 * budget <= sum(batch.count for batch in batches) <= budget


def test_the_longest_chain_of_work_behind_each_step(load):
    graph = Graph(load("{env: CartPole-v1, retrain_seconds: 10, masks: 50, curation: {budget: 60}}"))
    (source,), (experiment,), after = graph.sources, graph.experiments, graph.seconds_after
    first_round, second_round, check = experiment.curation_batches
    # After the check come its judging, the summary and the report; before it, 24 retrains a round and its own 12.
    assert [after[batch.node.folder] for batch in (check, second_round, first_round)] == [5, 125, 365]
    assert after[experiment.map.folder] == 10 * experiment.curve_batches[0].count + 1 + 3
    assert after[source.demos.folder] == 10 * 50 + 1 + after[experiment.map.folder]


def test_without_imitation_its_learners_name_the_command(load, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install --no-deps imitation=="):
        load("learners: gail")


def test_editing_an_imported_helper_changes_the_digest(tmp_path):
    (tmp_path / "pack").mkdir()
    sources = {"__init__": "raise SystemExit", "model": "from . import helper\nimport numpy", "helper": "", "other": ""}
    for name, text in sources.items():
        (tmp_path / "pack" / f"{name}.py").write_text(text)
    usercode.search_in([str(tmp_path)])
    before = usercode.digest("pack.model:Model")
    (tmp_path / "pack" / "other.py").write_text("x = 1")
    assert usercode.digest("pack.model:Model") == before
    (tmp_path / "pack" / "helper.py").write_text("x = 1")
    assert usercode.digest("pack.model:Model") != before


def test_jobs_spread_over_the_gpus(tmp_path, monkeypatch):
    claimed = []
    with contextlib.ExitStack() as jobs:
        for device in ["auto"] * 4 + ["cpu"]:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
            jobs.enter_context(claim_gpu(device, tmp_path))
            claimed.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert claimed == ["4", "5", "6", "4", ""]


def test_the_docs_describe_every_key():
    def keys(model, prefix=""):
        for name, field in model.model_fields.items():
            is_section = isinstance(field.default, BaseModel) and name not in ("imitation_bc", "ppo")
            yield from keys(type(field.default), f"{prefix}{name}.") if is_section else [prefix + name]

    text = (ROOT / "docs" / "configuration.md").read_text()
    assert set(re.findall(r"^\| `([\w.]+)` \|", text, re.M)) == set(keys(Config))
    for example in re.findall(r"```yaml\n(.*?)```", "".join(p.read_text() for p in (ROOT / "docs").glob("*.md")), re.S):
        Config(**yaml.safe_load(example))
