"""Drawings of ideas and architectures."""

from tutorial_lib.viz.diagrams.architecture import decoder_only, norm_placement, transformer
from tutorial_lib.viz.diagrams.attention import bottleneck, layer_paths, multi_head
from tutorial_lib.viz.diagrams.bert import bert_input, encoder_with_head, overlapping_windows
from tutorial_lib.viz.diagrams.course import course_map
from tutorial_lib.viz.diagrams.ernie import aligned, ernie
from tutorial_lib.viz.diagrams.search import search_tree
from tutorial_lib.viz.diagrams.unilm import factorisations, slots
from tutorial_lib.viz.diagrams.xlnet import recurrence, two_streams

__all__ = [
    "aligned",
    "bert_input",
    "bottleneck",
    "course_map",
    "decoder_only",
    "encoder_with_head",
    "ernie",
    "factorisations",
    "layer_paths",
    "multi_head",
    "norm_placement",
    "overlapping_windows",
    "recurrence",
    "search_tree",
    "slots",
    "transformer",
    "two_streams",
]
