"""The colours of data and samples, and turning a matplotlib figure into a PNG."""

import io
from pathlib import Path
from typing import Any

from flowzoo.files import replacing

BLUE, ORANGE = "#1f6fb2", "#e2632b"


def png(figure: Any) -> bytes:
    figure.savefig(content := io.BytesIO(), dpi=100, format="png")
    return content.getvalue()


def write_png(picture: bytes, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(picture)
