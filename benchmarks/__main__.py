"""Run the benchmarks, each in a process of its own. They write their results into docs/."""

import subprocess
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from benchmarks.clock import duration, seconds
from benchmarks.publish import ROOT
from bnads.core.errors import unknown_name

# A topic's arguments. {cache} and {data} stand for the options of the same names.
TOPICS = {
    "regret": ["--cache={cache}"],
    "rounds": ["--cache={cache}"],
    "sites": ["--cache={cache}"],
    "intervals": [],
    "real_data": ["{data}/KAG_conversion_data.csv", "{data}/open-bandit"],
    "expedia": ["{data}/expedia", "--cache={cache}"],
    "speed": [],
    "timings": [],
    "feedback": [],
    "optimizers": [],
    "exploration": [],
    "service": [],
    "scale": [],
    "evaluation": ["--open-bandit={data}/open-bandit", "--coat={data}/coat"],
    "challengers": [],
    "challengers_criteo": ["{data}/criteo-10k.txt"],
    "challengers_movielens": ["{data}/ml-100k"],
    "pictures": [],
}


def arguments_of(topic: str, folders: dict[str, Path | None]) -> list[str] | None:
    """A topic's arguments, less the options that lack their folder; None if it cannot run."""
    arguments = []
    for argument in TOPICS[topic]:
        if all(folder or f"{{{name}}}" not in argument for name, folder in folders.items()):
            arguments.append(argument.format(**folders))
        elif not argument.startswith("--"):
            return None
    return arguments


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"by default all: {', '.join(TOPICS)}")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the peers' results")
    parser.add_argument("--data", type=Path, help="a folder of public data; see docs/benchmarks.md")
    options = parser.parse_args()
    for topic in set(options.topics) - set(TOPICS):
        parser.error(unknown_name("topic", topic, TOPICS))
    folders = {
        name: path and path.resolve() for name, path in vars(options).items() if name != "topics"
    }
    failed = []
    for topic in options.topics or TOPICS:
        if (arguments := arguments_of(topic, folders)) is None:
            print(f"== {topic}: skipped, as it needs --data", flush=True)
            continue
        print(f"== {topic}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{topic}", *arguments]
        try:
            taken = seconds(partial(subprocess.run, command, cwd=ROOT, check=True))
            print(f"== {topic} took {duration(taken)}", flush=True)
        except subprocess.CalledProcessError:
            failed.append(topic)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
