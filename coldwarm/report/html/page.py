"""Fill the templates."""

import base64
import hashlib
from importlib.resources import files

from coldwarm import value_text
from coldwarm.errors import BadInput
from coldwarm.history import observations
from coldwarm.history.gate import Gate
from coldwarm.report import ladder, words
from coldwarm.report.concerns import concerns
from coldwarm.report.html import charts, views
from coldwarm.report.judgement_outline import headline
from coldwarm.results.model import Run


def render(run: Run, gate: Gate | None = None) -> str:
    """`gate` holds the history that ends in `run`."""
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
    environment.globals |= {
        "words": words,
        "wording": value_text,
        "headline": headline,
        "machine_type": observations.machine_type,
    }
    style, script = (_asset(name) for name in ("page.css", "page.js"))
    judgement = gate.judge() if gate else None
    return environment.get_template("page.html").render(
        run=run,
        commit=observations.short_commit(run.git_commit),
        scenarios=views.scenarios(run),
        deployments=views.deployments(run),
        ladders=ladder.ladders(run),
        findings=concerns(run.results),
        judgement=judgement,
        histories=charts.histories(gate, judgement) if gate and judgement else [],
        dates=[words.moment(stored.run.started) for stored in gate.history.runs] if gate else [],
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files("coldwarm.report.html") / "templates" / name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    return words.plain(value) if type(value) is str else value
