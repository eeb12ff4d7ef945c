"""A figure that shows itself in a notebook, with no pyplot and so no global state."""

import io

from matplotlib.figure import Figure

INK, FAINT = "#1c2730", "#55626d"


class Picture(Figure):
    def titled(self, title: str, caption: str = "") -> "Picture":
        self.suptitle(
            title + "\n" * bool(caption), x=0.01, ha="left", fontweight="bold", color=INK, parse_math=False
        )
        self.text(
            0.01,
            1 - 0.37 / self.get_figheight(),
            caption,
            fontsize=9,
            color=FAINT,
            va="center",
            parse_math=False,
        )
        return self

    def png(self, dpi: int = 150) -> bytes:
        file = io.BytesIO()
        self.savefig(file, dpi=dpi, format="png", pil_kwargs={"compress_level": 3})
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png(100)
