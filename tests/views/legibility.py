"""A check of drawn diagrams."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg


def assert_legible(figure):
    """No label touches another or leaves the picture, even in the widest of the fonts."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = {}
    for text in figure.axes[0].texts:
        text.set_fontfamily(["DejaVu Sans", *text.get_fontfamily()])
        boxes[text] = box = text.get_window_extent(renderer).padded(-1)
        assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1), text
    assert [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])] == []
