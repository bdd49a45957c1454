"""Running the Graphviz that pygraphviz bundles.

It runs in a process of its own. In ours it would ignore Ctrl-C, hold every other thread, and print
its font library's warnings on our standard error.
"""

import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired

from sepset.errors import SepsetError
from sepset.runtime.progress import waiting
from sepset.runtime.stopping import if_stopped

# The layout named here is only a default: the one that the DOT text names wins.
_PROGRAM = """
import sys
sys.path.append(sys.argv[1])
from pygraphviz import AGraph
graph = AGraph(string=sys.stdin.buffer.read().decode())
graph.graph_attr.update(setting.split("=") for setting in sys.argv[3:])
sys.stdout.buffer.write(graph.draw(format=sys.argv[2], prog="dot"))
"""
_LIBRARIES = (
    ". The bundled Graphviz needs a few libraries that minimal systems lack. On Debian or Ubuntu: "
    "apt install libexpat1 libglib2.0-0 libxext6 libxrender1"
)


def render(dot: str, format: str, *settings: str, seconds: float | None = None) -> bytes:
    """Lay out and paint DOT text, in any format of Graphviz's, with `settings` like "dpi=96"."""
    package = find_spec("pygraphviz")
    if package is None or package.origin is None:
        raise SepsetError("Pictures need pygraphviz 2: pip install pygraphviz")
    folder = str(Path(package.origin).parents[1])
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM, folder, format, *settings]
    child = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    with child, if_stopped(child.kill), waiting("Drawing"):
        try:
            picture, errors = child.communicate(dot.encode(), seconds)
        except TimeoutExpired:
            raise SepsetError(f"Graphviz took more than {seconds:g} seconds.") from None
        finally:
            child.kill()
    if child.returncode or not picture:
        complaint = errors.decode(errors="replace").strip().rpartition("\n")[2]
        advice = _LIBRARIES if "shared object" in complaint else ""
        raise SepsetError(
            f"Graphviz could not draw the picture (exit status {child.returncode}). "
            f"{complaint}{advice}"
        )
    return picture


@cache
def require_font() -> None:
    """Graphviz brings no font. Without one it paints boxes for letters, and does not complain."""
    if sys.platform == "linux" and b"glyph" not in render("graph { a }", "svg:cairo"):
        raise SepsetError(
            "PNG and PDF need a font, and this system has none. Install one, such as the package "
            "fonts-dejavu-core, or draw an SVG, which uses its viewer's fonts."
        )
