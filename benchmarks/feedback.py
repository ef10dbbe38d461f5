"""What each policy of the feedback loop does to its users, as a mean over several seeds."""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace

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
    rounds = {policy: np.mean([run.rounds[policy] for run in runs], 0) for policy in POLICIES}
    save_chart(feedback_figure(replace(runs[0], rounds=rounds)), "feedback")


if __name__ == "__main__":
    main()
