"""Where each policy of the feedback loop ends up, over several seeds, and one run's chart."""

from argparse import ArgumentParser
from collections.abc import Sequence

import numpy as np

from benchmarks.publish import markdown_table, publish, save_chart
from benchmarks.trials import published
from bnads.simulation.feedback import MEASURES, POLICIES, feedback_loop
from bnads.views.feedback import feedback_figure


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table and the chart."""
    ArgumentParser(description=__doc__).parse_args(argv)
    runs = [feedback_loop(seed=seed) for seed in published(8)]
    finals = np.array([run.table[list(MEASURES)] for run in runs])  # [seed, policy, measure]
    means, errors = finals.mean(0), finals.std(0, ddof=1) / np.sqrt(len(runs))
    rows = [
        [f"`{policy}`", *map("{:.1%} ± {:.1%}".format, mean, error)]
        for policy, mean, error in zip(POLICIES, means, errors, strict=True)
    ]
    header = ["Policy", *(measure.replace("_", " ").capitalize() for measure in MEASURES)]
    publish("docs/simulation.md", "feedback", markdown_table(header, rows))
    save_chart(feedback_figure(runs[0]), "feedback")


if __name__ == "__main__":
    main()
