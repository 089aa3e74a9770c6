"""A box to type a text with a blank in, and the model's best guesses beneath it."""

import html
from collections.abc import Callable
from typing import Any

import ipywidgets

from tutorial_lib.errors import CourseError
from tutorial_lib.viz.blanks import Guesses, guesses
from tutorial_lib.viz.style import BLUE


class FillInTheBlank(ipywidgets.VBox):
    """`fill` takes a text and returns (word, probability) pairs. Enter asks it again."""

    def __init__(self, fill: Callable[[str], Guesses], text: str) -> None:
        self.fill, self.result = fill, ipywidgets.HTML()
        self.result.add_class("wsw-guesses")
        self.box = ipywidgets.Text(
            text, description="Text", continuous_update=False, layout={"width": "95%"}
        )
        super().__init__([self.box, self.result])
        self._answered = text, fill(text)  # a mistake in the cell itself should raise
        self.result.value = _as_html(self._answered[1])
        self.box.observe(self._ask, "value")

    def _ask(self, change: dict[str, Any]) -> None:
        try:
            self._answered = change["new"], self.fill(change["new"])
            self.result.value = _as_html(self._answered[1])
        except CourseError as error:
            self.result.value = f'<p role="alert">{html.escape(str(error))}</p>'

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict, dict]:
        data, metadata = guesses(self._answered[1], self._answered[0])._repr_mimebundle_()
        return super()._repr_mimebundle_(**options) | data, metadata


def _as_html(found: Guesses) -> str:
    bar = f"display: inline-block; height: 0.8em; margin-right: 6px; background: {BLUE}"
    rows = "".join(
        f'<tr><td style="text-align: right; padding-right: 8px">{html.escape(word)}</td>'
        f'<td><span style="{bar}; width: {300 * p:.0f}px"></span>{p:.3f}</td></tr>'
        for word, p in found
    )
    return f'<table style="line-height: 1.6; margin-left: 80px">{rows}</table>'
