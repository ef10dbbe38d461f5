"""What the first fit decided about a log's columns. Updates and evaluations keep to it."""

import msgspec

IGNORED = "ignored"  # why a column is left out, when the user said so


class FeatureSpec(msgspec.Struct, frozen=True):
    """A feature or a signal: a number cut at `edges`, a number with `knots`, or else labels."""

    name: str
    edges: tuple[float, ...] = ()
    kept: tuple[str, ...] = ()  # if any, the only labels counted apart (folded or masked)
    knots: tuple[float, ...] = ()  # of a signal, between which its effect is a straight line
    flag: tuple[str, ...] = ()  # how the log writes no and yes, if it holds nothing else (folded)


class Blanks(msgspec.Struct, frozen=True):
    """A stage's blanks and noes on rows that reached it, and its noes on any row."""

    blanks: int = 0
    noes: int = 0
    all_noes: int = 0

    def __add__(self, other: "Blanks") -> "Blanks":
        return Blanks(
            self.blanks + other.blanks, self.noes + other.noes, self.all_noes + other.all_noes
        )


class Layout(msgspec.Struct, frozen=True):
    """The funnel, the features and signals (sorted by name), and the columns of each role."""

    stages: tuple[str, ...]
    features: tuple[FeatureSpec, ...] = ()
    left_out: dict[str, str] = {}  # column -> why it is not a feature
    roles: dict[str, str] = {}  # role or stage -> column
    ids: tuple[str, ...] = ()  # left-out columns whose only fault is having too many labels
    absent: tuple[str, ...] = ()  # features that an expert named and the log did not have
    zero_based_top: int | None = None  # the largest position as written, if they count from 0
    blank: str | None = None  # what the user said a blank outcome means
    blanks: dict[str, Blanks] = {}  # by stage, over every log so far
    signals: tuple[FeatureSpec, ...] = ()
    page: str | None = None  # the feature that names the page
    one_ad: str | None = None  # the ad of a file that has no column for it
    events: dict[str, str] = {}  # an event's folded name -> its stage, as the user mapped it
