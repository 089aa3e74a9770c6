"""The parts that every model shares. They know of no particular model."""

from tutorial_lib.core import inspection
from tutorial_lib.core.attention import Attend, KeyValueCache, MultiHeadAttention, merge_heads
from tutorial_lib.core.attention import split_heads
from tutorial_lib.core.blocks import FeedForward, PostNorm, PreNorm
from tutorial_lib.core.decoding import NextLogits, beam_search, generate, most_likely, sample
from tutorial_lib.core.hooks import attention_layers, beside, device_of, evaluating, only_last_rows
from tutorial_lib.core.hooks import record_attention, states_at, wrapped_attention
from tutorial_lib.core.masks import END, PAD, START, causal_mask, pad, padding_mask, slots_for
from tutorial_lib.core.masks import step_mask, two_stream, window_mask
from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.core.positions import sinusoids
from tutorial_lib.core.tracing import reachable, trace
