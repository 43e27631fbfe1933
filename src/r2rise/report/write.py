"""Writing report.html."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from r2rise.attribution.results import Results
from r2rise.files import write_text

FINDINGS = ("map", "ranking", "curves", "curation", "summary", "showcase")
VERDICTS = """<!doctype html><meta charset="utf-8"><title>{{ name }} · r2rise</title><h1>{{ name }}</h1>
{% for each in results %}<h2>{{ each.env }} · {{ each.learner }}</h2>
{% for part in (each.summary.map, each.summary.curation) if part %}<p>{{ part.verdict }}</p>{% endfor %}{% endfor %}
<pre>{{ config_text }}</pre>"""


def write_report(
    path: Path, name: str, results: Sequence[Results], config_text: str, sources: Mapping[str, str]
) -> None:
    """`sources` has each environment's dataset as the user would name it to `r2rise export`."""
    template = jinja2.Template(VERDICTS, autoescape=True)
    write_text(path, template.render(name=name, results=results, config_text=config_text))
