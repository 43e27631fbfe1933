import contextlib
import importlib.util
import os
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from data_files import Flat
from helpers import ROOT
from pydantic import BaseModel

from r2rise.config import Config
from r2rise.config.study_file import config_text, from_snakemake, parse_settings
from r2rise.data.formats import fingerprint
from r2rise.errors import InputError
from r2rise.faults.save import write_reasons
from r2rise.pipeline.jobs.demos import import_demos
from r2rise.pipeline.jobs.environment import claim_gpu
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.schedule import Schedule
from r2rise.pipeline.shards import Workers
from r2rise.pipeline.study import freeze, load_study, thaw


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **given):
        (tmp_path / "sub").mkdir(exist_ok=True)
        (tmp_path / "sub" / "mine.yaml").write_bytes(text.encode())
        return load_study([tmp_path / "sub" / "mine.yaml"], given)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mask: 5", "mask: unknown key. Did you mean masks?"),
        ("bc: {stepz: 5}", "bc.stepz: unknown key. Did you mean steps?"),
        ("", "sets nothing"),
        ("# env: CartPole-v1", "sets nothing"),
        ("env: CartPole-v1\ndemos:", "demos: is blank"),
        ("expert:\n  policy:", "expert.policy: is blank"),
        ("overrides: [{set: {demos: }}]", "overrides.set.demos: is blank"),
        ("watch: gone.json", "gone.json' does not exist"),
        ("watch: ..", "holds the results"),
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
        ("observation_keys: [qpos[0], qvel[0]]", "Put quotes around a name with brackets"),
        ("curation: {budget: 5}", "at least 40"),
        ("overrides: [{learner: bc, set: {snippet: 5}}]", "cannot differ between learners"),
        ("overrides: [{env: CartPole-v1, set: {masks: 5}}]", "is not in this study"),
        ("overrides: [{set: {mask: 5}}]", "overrides.set.mask: unknown key"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_an_export_that_cannot_hold_the_observations_is_refused_before_any_job(load):
    study = "env: toy:Reach-v0\nenv_kwargs: {kind: both}\ncuration: {export: [%s]}"
    with pytest.raises(InputError, match="cannot hold images with state"):
        load(study % "imitation")
    assert load(study % "minari").envs["toy:Reach-v0"].images


def test_only_an_audit_of_the_same_data_reaches_the_report(load, tmp_path):
    def shown(content):
        (tmp_path / "demos.npz").write_bytes(content)
        return Plan(load("env: CartPole-v1", demos="demos.npz")).report.settings["audit_reasons"]["CartPole-v1"]

    assert shown(b"audited") == []
    write_reasons(tmp_path / "results" / "mine" / "audit", fingerprint(tmp_path / "demos.npz"), ["", "frozen"])
    assert (shown(b"audited"), shown(b"other")) == (["", "frozen"], [])


def test_a_study_cannot_read_results_that_it_would_replace(load, tmp_path):
    (tmp_path / "results" / "mine").mkdir(parents=True)
    (tmp_path / "results" / "mine" / "curated.npz").touch()
    with pytest.raises(InputError, match="another name"):
        load("env: CartPole-v1", demos="results/mine/curated.npz")
    assert load("env: CartPole-v1", demos="results/mine/curated.npz", name="next").config.name == "next"


def test_a_slow_learner_gets_a_job_for_each_mask(load):
    (experiment,) = Plan(load("learners: toy:Linear\nmasks: 100\nretrain_seconds: 900")).experiments
    assert len(experiment.batches[0].outputs) == 100


def test_files_as_people_type_them(load):
    typed = load('\ufeffenv: CartPole-v1\r\nlevels: 30\r\nbc: {lr: 1e-3, steps: "50"}\r\nrecord:\r\n').config
    assert typed == Config(name="mine", env=["CartPole-v1"], levels=[30], bc={"lr": 0.001, "steps": 50})


def test_keyword_arguments_keep_their_types_all_the_way_to_a_job(load):
    text = "env: Pendulum-v1\nlearners: toy:Linear\nlearner_kwargs: {toy:Linear: {ridge: 1e-3, weights: {0: .inf}}}"
    config = thaw(freeze(load(text, **from_snakemake({"env_kwargs": {"g": "5.5"}})))).config
    assert config.env_kwargs == {"g": 5.5}
    assert config.learner_kwargs == {"toy:Linear": {"ridge": 0.001, "weights": {0: float("inf")}}}


def test_the_default_study_does_not_leak_into_another(load):
    assert load_study([], {"masks": "30"}).config.record.planted_share > 0
    for other in (load_study([], {"env": "CartPole-v1"}), load("masks: 30")):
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
    assert [(e.config.masks, e.config.snippet) for e in Plan(study).experiments] == [
        (10, 10),
        (10, 10),
        (20, 3),
        (30, 3),
    ]


def test_the_published_config_is_the_same_study(load):
    study = load((ROOT / "studies" / "paper-workstation.yaml").read_text())
    assert Plan(load(config_text(study.config))).edition == Plan(study).edition


def test_the_papers_study_has_10000_retrains_and_shipped_experts():
    plan = Plan(load_study([ROOT / "studies" / "paper.yaml"], {}))
    batches = [batch for experiment in plan.experiments for batch in experiment.design.batches]
    assert sum(batch.count for batch in batches if batch.name == "random") == 10_000
    assert all(source.shipped_expert.stat().st_size < 4e6 for source in plan.sources)
    figures = {Path(name).stem for name in plan.published if name.endswith(".png")}
    assert figures == {"maps", "frames", "segments", "curves", "deviation", "transfer"}


def test_one_setting_retrains_the_shipped_expert():
    shipped, afresh = (Plan(load_study([], {"expert": {"pretrained": flag}})).sources[0] for flag in (True, False))
    assert (shipped.demos.parents, afresh.demos.parents) == ([], [afresh.expert])


@pytest.mark.parametrize("budget", [40, 99, 300, 1001])
def test_curation_stays_within_its_budget(load, budget):
    batches = Plan(load(f"curation: {{budget: {budget}}}")).experiments[0].design.batches
    assert 0.9 * budget <= sum(batch.count for batch in batches if batch.stage in ("search", "check")) <= budget


def test_the_longest_chain_of_work_behind_each_step(load):
    plan = Plan(
        load("{env: CartPole-v1, retrain_seconds: 1000, masks: 50, curation: {budget: 60}, curves: {repeats: 1}}")
    )
    (experiment,), after = plan.experiments, Schedule(plan, Workers()).seconds_after
    counts = {name: sum(b.count for b in experiment.design.batches if b.name == name) for name in ("ends", "check")}
    search = sum(batch.count for batch in experiment.design.batches if batch.stage == "search")
    behind_the_ranking = 1000 * max(counts.values())
    nodes = [experiment.findings["ranking"], experiment.findings["map"], plan.sources[0].demos]
    expected = [behind_the_ranking, behind_the_ranking + 1000 * search, behind_the_ranking + 1000 * (search + 50)]
    assert [after[node.key] for node in nodes] == pytest.approx(expected, abs=10)


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        (["bc.steps=2000", "bc={lr: 3e-3}", "seeds=[0, 1]"], {"bc": {"steps": "2000", "lr": 0.003}, "seeds": [0, 1]}),
        (["demos=a=b: #1.npz", "name=007"], {"demos": "a=b: #1.npz", "name": "007"}),
        (["env_kwargs.g=5.5", "masks=null"], {"env_kwargs": {"g": 5.5}, "masks": None}),
        (["learner_kwargs.my.pack:Forest.trees=20"], {"learner_kwargs": {"my.pack:Forest": {"trees": 20}}}),
    ],
)
def test_settings_on_the_command_line(words, settings):
    assert parse_settings(words) == settings


@pytest.mark.parametrize(("word", "message"), [("demos=", "demos: is blank"), ("results/x", "takes every word")])
def test_a_slip_on_the_command_line_is_refused(word, message):
    with pytest.raises(InputError, match=message):
        parse_settings(["env=CartPole-v1", word])


def test_every_config_option_counts(folder):
    output = folder.run("--dry-run", "--config", "masks=7", "--config", "seeds=[0, 1]").output
    assert "14 retrains to do" in output


def test_each_rule_names_every_stage_that_its_jobs_read(load):
    text = "".join(path.read_text() for path in sorted((ROOT / "workflow" / "rules").glob("*.smk")))
    rules = re.split(r"^(?=rule |use rule )", text, flags=re.M)
    command = "learners: command\ncommand: {train: '{python} {data} {seed} {scores}'}"
    given = f"env: CartPole-v1\ndemos: {ROOT / 'README.md'}\n"
    studies = [(ROOT / "studies" / "paper-workstation.yaml").read_text(), "masks: 5", f"{given}groups: day"]
    studies += [f"{given}rollouts: {ROOT / 'README.md'}", f"{given}{command}", f"{given}{command}\nstand_in: bc"]
    for node in (node for study in studies for node in Plan(load(study)).nodes.values()):
        sign = f'key=r"{node.key.partition("-")[0]}-' if node.function == "retrain" else f".cache/{node.stage}/{{key}}"
        (rule,) = (rule for rule in rules if sign in rule)
        kinds = {
            f"{parent.stage} retrains" if parent.function == "retrain" else parent.stage for parent in node.parents
        }
        assert kinds <= set(re.findall(r'"([a-z_ ]+)"', rule)), node.key


def test_without_imitation_its_learners_name_the_command(load, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install --no-deps imitation=="):
        load("learners: gail")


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


def test_resources_for_retrain_masks_hold_for_every_retrain(folder):
    folder.settings["curation"] = {"budget": 40}
    output = folder.run("--dry-run", "--set-resources", "retrain_masks:mem_mb=1234", "--quiet", "host").output
    jobs = re.findall(r"^rule (\w+):(?:\n .*)*?mem_mb=(\d+)", output, re.M)
    assert {rule for rule, memory in jobs if memory == "1234"} == {
        f"retrain_{stage}" for stage in ("masks", "search", "check", "curves")
    }


def test_a_target_that_the_study_does_not_make_gets_the_nearest(folder):
    output = folder.run(folder.published("importances.csv"), fails=True).output
    assert f"The nearest that it makes are:\n  {folder.published()}\n" in output


def test_imported_demonstrations_take_the_environments_names_for_their_dimensions(load, tmp_path):
    np.savez(tmp_path / "demos.npz", **Flat().good)
    (source,) = Plan(load("env: CartPole-v1", demos="demos.npz")).sources
    import_demos(source.demos, 1)
    dataset = source.dataset
    assert (dataset.state_names[2], dataset.action_names, dataset.fps) == (
        "pole angle",
        ["push left", "push right"],
        50,
    )
