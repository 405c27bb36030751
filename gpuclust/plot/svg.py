"""Write a matplotlib figure as compact SVG for a web page.

matplotlib's own writer keeps text as text only under a global setting, measures it in fonts that
lack most scripts, and emits ids and a style sheet that clash within one page. This one leaves
fonts to the browser, and knows only what gpuclust's figures use: paths, dots and plain text.
"""

import math
import unicodedata
from typing import Any

from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.colors import to_hex, to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform

from gpuclust._core.markup import Markup, tag

POINTS_PER_INCH = 72
LETTER_WIDTH = 0.6
COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}


def text_width(text: str, size: float) -> float:
    """An estimate, as the browser chooses the font."""
    return size * sum(1 if unicodedata.east_asian_width(c) in "WF" else LETTER_WIDTH for c in text)


def to_svg(figure: Figure, description: str) -> Markup:
    """The figure must have 72 dots per inch. Nothing is clipped to its axes."""
    width, height = figure.bbox.size
    writer = Writer(height)
    figure.draw(writer)
    box = f"0 0 {width:g} {height:g}"
    return tag("svg", writer.elements, viewBox=box, role="img", aria_label=description)


def number(value: float) -> str:
    return f"{value:z.1f}".removesuffix(".0")


class Writer(RendererBase):
    def __init__(self, height: float) -> None:
        super().__init__()
        self.height = height
        self.downward = Affine2D().scale(1, -1).translate(0, height)
        self.elements: list[Markup] = []
        self.ids: list[str | None] = []

    def open_group(self, s: str, gid: Any = None) -> None:
        """An artist's id becomes the class of what it draws."""
        self.ids.append(gid or (self.ids[-1] if self.ids else None))

    def close_group(self, s: str) -> None:
        self.ids.pop()

    def draw_path(
        self, gc: GraphicsContextBase, path: Path, transform: Transform, rgbFace: Any = None
    ) -> None:
        steps = [
            "Z" if code == Path.CLOSEPOLY else COMMANDS[code] + " ".join(map(number, xy.tolist()))
            for xy, code in path.iter_segments(transform + self.downward, simplify=False)
        ]
        style: dict[str, object] = {"fill": "none" if rgbFace is None else to_hex(rgbFace)}
        if gc.get_linewidth() and gc.get_rgb()[3]:
            pattern: Any = gc.get_dashes()[1]
            dashes = None if pattern is None else " ".join(map(number, pattern))
            style |= {"stroke": to_hex(gc.get_rgb()), "stroke_width": number(gc.get_linewidth())}
            style |= {"stroke_dasharray": dashes}
        self.add_path("".join(steps), rgbFace, **style)

    def draw_markers(
        self,
        gc: GraphicsContextBase,
        marker_path: Path,
        marker_trans: Transform,
        path: Path,
        trans: Transform,
        rgbFace: Any = None,
    ) -> None:
        """A dot is a very short stroke with round ends, which takes a dozen bytes."""
        size = number(2 * marker_trans.transform(marker_path.vertices).max())
        centres = (trans + self.downward).transform(path.vertices).tolist()
        dots = "".join(f"M{number(x)} {number(y)}h.1" for x, y in centres if math.isfinite(x + y))
        self.add_path(
            dots, rgbFace, stroke=to_hex(rgbFace), stroke_width=size, stroke_linecap="round"
        )

    def add_path(self, steps: str, color: Any, **style: object) -> None:
        opacity = None if color is None or to_rgba(color)[3] == 1 else to_rgba(color)[3]
        if steps:
            self.elements.append(
                tag("path", d=steps, opacity=opacity, class_=self.ids[-1], **style)
            )

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        """Anchor text where it is aligned, so that it stays there in any font and size."""
        # Text of several lines comes without its artist, and is only used centred.
        anchor, share = ANCHORS[mtext.get_horizontalalignment() if mtext else "center"]
        shift = share * self.get_text_width_height_descent(s, prop, False)[0]
        x, y = x + shift * math.cos(math.radians(angle)), y - shift * math.sin(math.radians(angle))
        place = f"translate({number(x)} {number(y)})" + (f"rotate({-angle:g})" if angle else "")
        kinds = mtext and mtext.get_bbox_patch() and "boxed", self.ids[-1]
        kind = " ".join(filter(None, kinds)) or None
        self.elements.append(tag("text", s, transform=place, text_anchor=anchor, class_=kind))

    def get_text_width_height_descent(
        self, s: str, prop: Any, ismath: Any
    ) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return text_width(s, size), size, 0.22 * size

    def get_canvas_width_height(self) -> tuple[float, float]:
        return 0, self.height  # Only the height is used, to flip text.
