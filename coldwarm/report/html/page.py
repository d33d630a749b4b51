"""Render the HTML page from its templates."""

import base64
import hashlib
from importlib.resources import files

from coldwarm.errors import BadInput
from coldwarm.history import against
from coldwarm.history.gate import Gate
from coldwarm.history.observations import machine_type, short_commit
from coldwarm.report import change_text
from coldwarm.report.concerns import concerns
from coldwarm.report.html import charts, views
from coldwarm.report.html.views import deployment_figures
from coldwarm.report.result_text import moment, snapshot_facts
from coldwarm.results.model import Run
from coldwarm.timeline.labels import phrase
from coldwarm.value_text import amount, counted, printable, seconds, size


def render(run: Run, gate: Gate | None = None) -> str:
    """Return the page of a run. `gate` holds the history that ends in that run, if there is one."""
    try:
        import jinja2
    except ImportError:
        raise BadInput(
            'The HTML report needs Jinja2. In a clone of coldwarm, run: pip install ".[report]"'
        ) from None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("coldwarm.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    helpers = (amount, counted, moment, phrase, seconds, size, machine_type, deployment_figures)
    environment.globals |= {each.__name__: each for each in helpers} | {"change_text": change_text}
    environment.globals["snapshot_facts"] = snapshot_facts
    templates = files("coldwarm.report.html") / "templates"
    style, script = ((templates / name).read_text("utf-8") for name in ("page.css", "page.js"))
    judgement = gate.judge() if gate else against.judge(run)
    return environment.get_template("page.html").render(
        run=run,
        commit=short_commit(run.git_commit),
        scenarios=views.scenarios(run),
        deployments=views.deployments(run),
        ladders=views.ladders(run),
        findings=concerns(run.results),
        judgement=judgement,
        histories=charts.histories(gate, judgement) if gate and judgement else [],
        dates=[moment(stored.run.started) for stored in gate.history.runs] if gate else [],
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _as_text(value: object) -> object:
    """Escape the control characters of each plain string that a template prints."""
    return printable(value) if type(value) is str else value
