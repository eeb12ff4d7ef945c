"""A figure that shows itself in a notebook, with no pyplot and so no global state."""

import io
import textwrap
from contextlib import suppress
from functools import lru_cache

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

INK, FAINT = "#1c2730", "#55626d"
WIDTH = 6.4  # inches; narrow, so that the letters can still be read on a phone
MARGIN = 0.08
CAPTION_LETTERS_AN_INCH = 14
USUAL_FONT = "DejaVu Sans"


class Picture(Figure):
    @classmethod
    def titled(cls, title: str, caption: str, height: float, width: float = WIDTH) -> "Picture":
        """`height` is the room below the title and the caption, in inches."""
        lines = textwrap.wrap(caption, int(CAPTION_LETTERS_AN_INCH * width))
        whole = height + 0.42 + 0.16 * len(lines)
        figure = cls(figsize=(width, whole))
        figure.set_layout_engine("none")
        left = MARGIN / width
        figure.suptitle(
            title,
            x=left,
            y=1 - MARGIN / whole,
            ha="left",
            size=13,
            weight="bold",
            family=fonts_for(title) or USUAL_FONT,
            color=INK,
            parse_math=False,
        ).set_in_layout(False)
        text = "\n".join(lines)
        figure.text(left, 1 - 0.34 / whole, text, size=9, color=FAINT, va="top", parse_math=False)
        return figure

    @classmethod
    def self_arranging(cls, title: str, caption: str, height: float, width: float = WIDTH) -> "Picture":
        """One that finds room for its own labels. That draws it twice, so most figures do without."""
        figure = cls.titled(title, caption, height, width)
        figure.set_layout_engine("constrained", rect=(0, 0, 1, height / figure.get_figheight()))
        return figure

    def axes_at(self, left: float, bottom: float, width: float, height: float) -> Axes:
        """In inches from the lower left corner."""
        across, down = self.get_size_inches()
        return self.add_axes((left / across, bottom / down, width / across, height / down))

    def png(self, dpi: int = 160) -> bytes:
        file = io.BytesIO()
        self.savefig(file, dpi=dpi, format="png", pil_kwargs={"compress_level": 1})
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png(110)


def fonts_for(text: str) -> list[str] | None:
    """Installed fonts that between them have every letter of a text, or None: it would be drawn as boxes."""
    fonts = [_font_with(letter) for letter in text]
    return None if None in fonts else list(dict.fromkeys([USUAL_FONT, *filter(None, fonts)]))


@lru_cache(maxsize=4096)
def _font_with(letter: str) -> str | None:
    if letter.isascii():
        return USUAL_FONT
    regular = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    for font in sorted(
        regular, key=lambda font: (font.name != USUAL_FONT, "Sans" not in font.name, font.name)
    ):
        with suppress(OSError, RuntimeError):  # matplotlib's list may name a font that has since gone
            if not font.name.startswith("Last Resort") and FT2Font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None
