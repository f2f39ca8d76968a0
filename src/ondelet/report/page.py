"""Gather the answers that the report gives, and fill in its template."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ondelet.data.summary import DataSummary
from ondelet.errors import InputError
from ondelet.evaluation.advice import (
    describe_confidence,
    describe_promise,
    describe_target,
    describe_unusable,
    has_distinct_group_score,
)
from ondelet.evaluation.metrics import Evaluation
from ondelet.files import replacing
from ondelet.report.charts import growth_chart, trade_off_chart, training_charts
from ondelet.report.explanations import explain_classes
from ondelet.report.methods import describe_methods
from ondelet.report.mistakes import confusion, worst_mistakes
from ondelet.report.predictions import format_predictions, update_predictions
from ondelet.runs.folder import PREDICTIONS, REPORT
from ondelet.runs.run import Run
from ondelet.training.fitting import TrainingResult
from ondelet.training.growth import Growth, assess_growth

# Users' text is escaped, so it cannot contain these comments.
_SECTION = re.compile(r"<!-- section (\w+) -->(.*?)<!-- end of section -->", re.DOTALL)


def training_attachments(result: TrainingResult, data: DataSummary) -> dict[str, bytes]:
    """The files that `train` leaves in the run, by name."""
    run, evaluation = result.run, result.evaluation
    sections = {"data": _get_section_macros().data_section(data)}
    if evaluation is None:
        return {REPORT: _encode(_render_page(run, None, sections))}
    # The learning curve has no threshold, so its verdict must not depend on one.
    scores = _drop_threshold(evaluation).summary() if run.operating_point else run.scores
    growth = assess_growth(replace(result, run=replace(run, scores=scores)))
    sections |= _render_image_sections(run, evaluation, result.validation, growth)
    page = _render_page(run, evaluation, sections, has_predictions=True)
    return {REPORT: _encode(page), PREDICTIONS: _encode(format_predictions(evaluation))}


def update_attachments(run: Run, evaluation: Evaluation) -> dict[str, bytes]:
    """`run.attachments` for the same images under a new threshold. `evaluation` needs no samples."""
    attachments = dict(run.attachments)
    if PREDICTIONS in attachments:
        table = attachments[PREDICTIONS].decode(errors="replace")
        attachments[PREDICTIONS] = _encode(update_predictions(table, evaluation))
    old_page = attachments.get(REPORT, b"").decode(errors="replace")
    sections = {name: Markup(html) for name, html in _SECTION.findall(old_page)}
    attachments[REPORT] = _encode(_render_page(run, evaluation, sections, has_predictions=PREDICTIONS in attachments))
    return attachments


def write_report(run: Run, evaluation: Evaluation, file: Path) -> None:
    """The same page for a test set from outside."""
    if not evaluation.n:
        raise InputError("None of these images is of a class that the run knows, so there is nothing to report.")
    page = _render_page(run, evaluation, _render_image_sections(run, evaluation))
    with replacing(file) as temporary_path:
        temporary_path.write_bytes(_encode(page))


def _render_page(
    run: Run, evaluation: Evaluation | None, sections: dict[str, Markup], has_predictions: bool = False
) -> str:
    template = _create_environment().get_template("page.html")
    if evaluation is None:
        return template.render(run=run, scores=None, sections=sections)
    scores = evaluation.summary()
    detection = scores["detection"]
    return template.render(
        run=run,
        scores=scores,
        sections=sections,
        verdict=describe_unusable(detection),
        target=detection and describe_target(detection),
        promise=describe_promise(detection),
        shows_groups=has_distinct_group_score(scores),
        trade_off=trade_off_chart(evaluation),
        confusion=confusion(evaluation),
        confidence_warning=describe_confidence(scores),
        reliability=evaluation.reliability(),
        methods=describe_methods(run, evaluation, scores),
        has_predictions=has_predictions,
    )


def _render_image_sections(
    run: Run, evaluation: Evaluation, validation: Evaluation | None = None, growth: Growth | None = None
) -> dict[str, Markup]:
    macros, evaluation = _get_section_macros(), _drop_threshold(evaluation)
    return {
        "mistakes": macros.mistakes_section(worst_mistakes(run, evaluation, validation)),
        "model": macros.model_section(
            growth,
            growth and growth_chart(growth.curve),
            training_charts(run.training.get("history", [])),
            explain_classes(run, evaluation),
            len(set(evaluation.labels.tolist())),
        ),
    }


def _drop_threshold(evaluation: Evaluation) -> Evaluation:
    """With each image's likeliest class as its label."""
    if evaluation.operating_point is None:
        return evaluation
    return replace(evaluation, decision=None, drifted_decisions=None, operating_point=None)


def _get_section_macros() -> Any:
    return _create_environment().get_template("sections.html").module


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ondelet.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda rate, digits=1: "–" if rate is None else f"{rate:.{digits}%}"
    environment.filters["area"] = lambda area: "–" if area is None else f"{area:.3f}"
    environment.filters["count"] = "{:,}".format
    return environment


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
