"""What the first fit decided about a log's columns. Updates and evaluations keep to it."""

import msgspec


class FeatureSpec(msgspec.Struct, frozen=True):
    """A visitor feature: a number cut at `edges`, or labels when there are none."""

    name: str
    edges: tuple[float, ...] = ()


class Layout(msgspec.Struct, frozen=True):
    """The funnel, the features (sorted by name), and the columns that play each role."""

    stages: tuple[str, ...]
    features: tuple[FeatureSpec, ...] = ()
    left_out: dict[str, str] = {}  # column -> why it is not a feature
    roles: dict[str, str] = {}  # role or stage -> column
