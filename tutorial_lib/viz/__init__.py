"""Figures, tables and widgets, all in one style."""

from tutorial_lib.errors import Unavailable
from tutorial_lib.viz import diagrams
from tutorial_lib.viz.blanks import guesses
from tutorial_lib.viz.charts import (
    bars,
    differences,
    histograms,
    intervals,
    lines,
    scatter,
    seeds,
    vectors,
)
from tutorial_lib.viz.graphs import flattened, graph, steps
from tutorial_lib.viz.labels import Tokens
from tutorial_lib.viz.live import LiveCurve
from tutorial_lib.viz.maps import AttentionMaps
from tutorial_lib.viz.matrices import matrices
from tutorial_lib.viz.reading import attention_of
from tutorial_lib.viz.style import Picture
from tutorial_lib.viz.text import pieces, table, tagged

try:
    from tutorial_lib.viz.inside import bertviz, explore, queries_and_keys, switchboard
    from tutorial_lib.viz.widgets.base import Live
    from tutorial_lib.viz.widgets.bertviz import Bertviz
    from tutorial_lib.viz.widgets.blanks import FillInTheBlank
    from tutorial_lib.viz.widgets.blocks import BlockPicker
    from tutorial_lib.viz.widgets.entity_map import EntityMap
    from tutorial_lib.viz.widgets.entity_swap import EntitySwap
    from tutorial_lib.viz.widgets.order import Factorisation
    from tutorial_lib.viz.widgets.playground import MaskPlayground
    from tutorial_lib.viz.widgets.query_key import QueryKeyView
    from tutorial_lib.viz.widgets.switchboard import HeadSwitchboard, Question
    from tutorial_lib.viz.widgets.viewer import AttentionViewer
except ModuleNotFoundError as error:  # a server without Jupyter can still draw the figures
    _lacking = error.name

    def __getattr__(name: str) -> object:
        if name in __all__:
            raise Unavailable(f"viz.{name} is a widget, and needs the package {_lacking}.")
        raise AttributeError(name)


__all__ = [
    "AttentionMaps",
    "AttentionViewer",
    "Bertviz",
    "BlockPicker",
    "EntityMap",
    "EntitySwap",
    "Factorisation",
    "FillInTheBlank",
    "HeadSwitchboard",
    "Live",
    "LiveCurve",
    "MaskPlayground",
    "Picture",
    "QueryKeyView",
    "Question",
    "Tokens",
    "attention_of",
    "bars",
    "bertviz",
    "diagrams",
    "differences",
    "explore",
    "flattened",
    "graph",
    "guesses",
    "histograms",
    "intervals",
    "lines",
    "matrices",
    "pieces",
    "queries_and_keys",
    "scatter",
    "seeds",
    "steps",
    "switchboard",
    "table",
    "tagged",
    "vectors",
]
