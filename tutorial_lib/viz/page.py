"""The attention explorer as one page that needs neither Python nor a network."""

import base64
import gzip
import html
import json
from string import Template
from typing import Any

from tutorial_lib.viz.assets import STYLE, VIEWER_SCRIPT, static
from tutorial_lib.viz.labels import readable
from tutorial_lib.viz.maps import Parts, overview

KEEP_SETTING = "COURSE_KEEP_EXPLORERS"  # if it is set, an explorer's output carries every head
KEPT_KEY = "course_explorer"  # in that output's metadata, where the website finds it


def _as_text(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def explorer_data(parts: Parts, state: dict[str, Any]) -> str:
    """Every head, as JSON. `state` says which one a page opens at, and how that is drawn."""
    packed = [
        {
            "overview": overview(parts, name) | {"thumbnails": maps.thumbnails()},
            "heads": [
                [gzip.compress(maps.packed(layer, head), 1, mtime=0) for head in range(heads)]
                for layer, heads in enumerate(maps.heads)
            ],
        }
        for name, maps in parts.items()
    ]
    return json.dumps({"state": state, "parts": packed}, default=_as_text)


def explorer_page(data: str, title: str) -> str:
    return Template(static("page.html")).substitute(
        title=html.escape(" ".join(map(readable, title.split()))),
        style=STYLE,
        data=data.replace("<", "\\u003c"),  # so that no token can close the script element
        script=VIEWER_SCRIPT + static("page.js"),
    )
