"""Jobs that draw."""

from r2rise.files import atomic, write_text
from r2rise.pipeline.graph import Step
from r2rise.pipeline.jobs.prepare import open_demos
from r2rise.pipeline.tables import write_table


def draw_figure(step: Step, part: str, threads: int) -> None:
    import seaborn as sns

    from r2rise.report.figures import maps, returns

    # Without parse_math, a $ in a name would start a formula.
    sns.set_theme("paper", "whitegrid", rc={"text.parse_math": False, "axes.titlesize": 10})
    name = step.node.settings["figure"]
    draw = vars(maps).get(name) or vars(returns)[name]
    figure, table = draw(step.owner, *open_demos(step.owner))
    write_table(step.node / "figure.csv", table)
    with atomic(step.node / "figure.png") as draft:
        figure.savefig(draft, dpi=120)


def write_report(step: Step, part: str, threads: int) -> None:
    from r2rise.report.page import config_text, render

    write_text(step.node / "config.yaml", config_text(step.owner.config))
    write_text(step.node / "report.html", render(step.owner))
