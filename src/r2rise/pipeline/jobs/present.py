"""Jobs that make the figures and the report."""

from r2rise.config.study_file import config_text
from r2rise.data.dataset import STORE
from r2rise.environments import make_simulator
from r2rise.files import write_text
from r2rise.pipeline.jobs.findings import write_table
from r2rise.pipeline.jobs.retrains import learner_for
from r2rise.pipeline.nodes import FINDING, ExperimentNode, ReportNode, SourceNode


def showcase(node: ExperimentNode, threads: int) -> None:
    from r2rise.report.showcase import make_showcase

    experiment, source = node.experiment, node.experiment.source
    task = source.evaluation_task if source.has_simulator else None
    learner = learner_for(experiment, make_simulator(task) if task else None) if node.settings["trains"] else None
    make_showcase(experiment.results(node.parents), learner, task, source.random_actions).save(node / FINDING)


def draw_figure(node: SourceNode, threads: int) -> None:
    from r2rise.report.figures import write_figure

    table = write_figure(node / "figure.png", node.settings["figure"], node.source.results(node.parents))
    write_table(node / "figure.csv", table)


def write_report(node: ReportNode, threads: int) -> None:
    from r2rise.report import write

    config = node.study.config
    results = [each for source in node.sources for each in source.results(node.parents)]
    names = {source.env: source.config.demos or str(source.demos / STORE) for source in node.sources}
    write_text(node / "config.yaml", config_text(config))
    reasons = node.settings["audit_reasons"]
    write.write_report(node / "report.html", config.name, results, config_text(config), names, reasons)
