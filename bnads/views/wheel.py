"""The entropy graph's layout: a wheel with AdCount at its hub and a spoke for each ad.

Going outward, a spoke holds the ad's inclusion, placement and revenue nodes. The features, above,
feed the rim. A node's area is its entropy, on one scale through all steps.
"""

import math
from collections.abc import Iterator

import numpy as np

from bnads.core.errors import listed
from bnads.core.labels import as_number
from bnads.core.placements import Placement
from bnads.views.diagram import (
    Box,
    Diagram,
    Disc,
    Label,
    Line,
    Shape,
    caption,
    cut,
    fitted,
    footnotes,
    legend,
    stacked,
    text_width,
)
from bnads.views.entropy import FEATURES_GIVEN, NOTHING_KNOWN, Entropies, Steps

MOST_ADS, PAGE_ADS = 60, 24  # on a wheel that stands alone, and on one in a page
_RINGS = (("inclusion", "inclusion", 0.5), ("placement", "solid", 0.77), ("revenue", "revenue", 1))
_ARC = math.radians(150)  # that the spokes of one side fan over
_HUB, _DOT = 38, 1.4  # the radius of the hub, and of a node that is certain
_GAP = 8  # from the largest revenue node to its ad's label
_LEADING = 15  # the least height from one ad's label to the next


def entropy_diagram(steps: Steps) -> Diagram:
    """Before and after, side by side, with titles and a legend."""
    wheel = Wheel(steps, name_room=200)
    titles = before_and_after(steps)
    panels = [
        stacked(
            [
                caption([(title, "title"), (steps.summary(step), "faint")], wheel.width),
                wheel.at(step),
            ],
            12,
        )
        for step, title in titles.items()
    ]
    both = stacked(panels, 36, across=True)
    return stacked([both, wheel.legend(both.width)], 14)


def before_and_after(steps: Steps) -> dict[int, str]:
    """The first and the last step, and their titles."""
    given = any(node.label for node in steps[FEATURES_GIVEN].features)
    after = "After: features given, slate chosen" if given else "After: slate chosen"
    return {NOTHING_KNOWN: "Before: nothing known or decided", steps.last: after}


class Wheel:
    """Places for up to `most` ads: the slate's, and those that this visitor is worth most to."""

    def __init__(self, steps: Steps, most: int = MOST_ADS, *, name_room: float = 130) -> None:
        self.steps, self.names = steps, steps.names
        chosen = [steps.names.index(name) for name in steps.slate.ads]
        by_revenue = np.argsort(-steps[FEATURES_GIVEN].revenues, kind="stable").tolist()
        drawn = list(dict.fromkeys(chosen + by_revenue))[:most]
        self.ads = sorted(drawn, key=lambda ad: (as_number(self.names[ad]) or 0, ad))
        side = max(math.ceil(len(self.ads) / 2), 1)
        self.radius = max(150, 8 * side)
        self.unit = min(11, 0.26 * self.radius * _ARC / side)  # the radius of one bit
        longest = max((text_width(self.names[ad], "name") for ad in self.ads), default=0)
        self.name_room = min(longest, name_room)
        self.label_room = self.name_room + text_width(
            f"{Placement(len(chosen), len(chosen))} · ", "name"
        )
        self.width = 2 * (self.radius + self.unit + _GAP + self.label_room)
        self._widest = max((node.bits for node in steps[NOTHING_KNOWN].features), default=0)

    def at(self, step: int) -> Diagram:
        """The graph after a step."""
        now = self.steps[step]
        labels = (abs(down) * distance + 8 for _, (_, down), distance in self._directions())
        reach = max([self.radius + self.unit, *labels])
        link = Line(((0, -reach - 12), (0, -self.radius)), "audience", 3, arrow=True)
        rim: list[Shape] = [Disc(0, 0, self.radius, "audience"), link] if now.features else []
        shapes = (*rim, *self._spokes(now), *self._hub(now))
        words = f"Entropy graph. {self.steps.words(step)}: {self.steps.summary(step)}."
        centred = Diagram(0, 0, shapes, "").moved(self.width / 2, reach + 12)
        wheel = Diagram(self.width, 2 * reach + 12, tuple(centred), words)
        return stacked([self._features(now), wheel], 0) if now.features else wheel

    def legend(self, width: float) -> Diagram:
        """What the colours and the sizes mean."""
        kinds = [("feature", "feature"), *((paint, kind) for kind, paint, _ in _RINGS)]
        kinds = kinds[not self.steps.model.features :]
        entries = [(Disc(0, 0, 5, paint), kind) for paint, kind in kinds]
        scale = {0: "certain", 0.25: "¼ bit", 1: "1 bit"}
        entries += [(Disc(0, 0, self._size(bits), "shared"), name) for bits, name in scale.items()]
        fed = " The features feed every revenue node." * bool(self.steps.model.features)
        notes = [f"A node's area is its entropy.{fed}"]
        if len(self.ads) < len(self.names):
            notes.append(f"Of {len(self.names):,} ads, the {len(self.ads)} worth most are drawn.")
        return stacked([legend(entries, width), footnotes(notes, width)], 4)

    def _size(self, bits: float) -> float:
        return max(self.unit * math.sqrt(bits), _DOT)

    def _features(self, now: Entropies) -> Diagram:
        largest = max(self._size(self._widest), 8)
        longest = max(text_width(node.name, "name") for node in now.features)
        fit = int((self.width - 20) // (2 * largest + 13 + np.clip(longest, 90, 170)))
        columns = math.ceil(len(now.features) / math.ceil(len(now.features) / max(fit, 1)))
        across, down = (self.width - 20) / columns, max(2 * largest + 6, 34)
        height = down * math.ceil(len(now.features) / columns) + 14
        shapes: list[Shape] = [Box(0, 0, self.width, height, "panel", 10)]
        for index, (name, bits, label) in enumerate(now.features):
            row, column = divmod(index, columns)
            x, y = 14 + across * column + largest, 7 + down * (row + 0.5)
            left, room = x + largest + 7, across - 2 * largest - 13
            detail = f"{bits:.2f} bits" if label is None else f"is {label}"
            shapes += [
                Disc(x, y, self._size(bits), "feature", f"{name}: {bits:.2f} bits"),
                fitted(Label(left, y - 7, name, "label" if label is None else "name"), room),
                fitted(Label(left, y + 8, detail, "note"), room),
            ]
        return Diagram(self.width, height, tuple(shapes), "")

    def _hub(self, now: Entropies) -> Iterator[Shape]:
        yield Disc(0, 0, _HUB, "idle")
        tip = f"AdCount is {listed(now.sizes)}: {now.ad_count:.2f} bits"
        if len(now.sizes) == 1:
            yield Label(0, -8, str(now.sizes[0]), "figure", "middle", tip)
        else:
            yield Disc(0, -10, self._size(now.ad_count), "count", tip)
        yield Label(0, 16, "AdCount", "note", "middle")

    def _spokes(self, now: Entropies) -> Iterator[Shape]:
        bits = now.inclusion, now.placement, now.revenue
        for ad, (right, down), distance in self._directions():
            chances, name = now.shown[:, ad], self.names[ad]
            placed, out = len(now.sizes) == 1 and chances.max(initial=0) == 1, not chances.any()
            ends = tuple((right * r, down * r) for r in (_HUB, max(distance - 16, self.radius)))
            yield Line(ends, "funnel", 2) if placed else Line(ends, "spoke")
            for (kind, paint, ring), entropy in zip(_RINGS, bits, strict=True):
                x, y = right * ring * self.radius, down * ring * self.radius
                tip = f"{name}, {kind}: {entropy[ad]:.2f} bits"
                certain = "solid" if placed else "inclusion"
                yield Disc(x, y, self._size(entropy[ad]), paint if entropy[ad] else certain, tip)
            text = cut(name, self.name_room, "name" if placed else "label")
            if placed:
                text = f"{Placement(now.sizes[0], int(chances.argmax()) + 1)} · {text}"
            type_ = "name" if placed else "faint" if out else "label"
            x, y = right * distance, down * distance
            yield Label(x, y, text, type_, "start" if right > 0 else "end", name)

    def _directions(self) -> Iterator[tuple[int, tuple[float, float], float]]:
        """Clockwise: each ad, its spoke's direction, and how far out its label clears the next."""
        half = math.ceil(len(self.ads) / 2)
        for sign, ads in ((1, self.ads[:half]), (-1, self.ads[half:])):
            angles = (np.arange(len(ads)) - (len(ads) - 1) / 2) * _ARC / max(len(ads), 1)
            distances = np.full(len(ads), self.radius + self.unit + _GAP)
            for outer in range(len(ads) // 2 + 1, len(ads)):
                cleared = distances[outer - 1] * math.sin(angles[outer - 1]) + _LEADING
                distance = max(distances[outer], cleared / math.sin(angles[outer]))
                distances[outer] = distances[-1 - outer] = distance
            for ad, angle, distance in zip(ads, angles, distances, strict=True):
                yield ad, (sign * math.cos(angle), sign * math.sin(angle)), distance
