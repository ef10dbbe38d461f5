"""A rule: a jump for visitors inside (some labels of one feature) and (some labels of another)."""

from dataclasses import dataclass, replace

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.population import Population

MOST_LABELS = 12  # of a feature that rules may use


@dataclass(frozen=True)
class Rule:
    """One row's average over all rules on one pair of features."""

    row: int
    pair: tuple[int, int]
    table: Floats  # the mean jump, [first's label, second's label]
    sd: Floats  # like `table`: one standard error, which moves the whole table together
    inside: tuple[Floats, Floats]  # the labels of the likeliest rule
    jump: float  # that rule's, in log-odds
    chance: float  # that there is a rule on this pair

    def times(self, factor: float) -> "Rule":
        """The same rule, larger or smaller."""
        return replace(
            self, table=self.table * factor, sd=self.sd * factor, jump=self.jump * factor
        )

    def separated(self, population: Population) -> tuple[Floats, "Rule"]:
        """Each feature's average effect, [term], and the rule with only what they add jointly."""
        first, second = (population.blocks[feature] for feature in self.pair)
        effects = np.zeros(len(population.shares))
        effects[first] = self.table @ population.shares[second]
        table = self.table - effects[first, None]
        effects[second] = population.shares[first] @ table
        sd = self.sd - (self.sd @ population.shares[second])[:, None]
        sd -= population.shares[first] @ sd
        return effects, replace(self, table=table - effects[second], sd=sd)

    def power(self, population: Population) -> float:
        """The table's mean square over the audience."""
        first, second = (population.shares[population.blocks[feature]] for feature in self.pair)
        return float(first @ self.table**2 @ second)


def stacked(rules: list[Rule]) -> tuple[np.ndarray, Floats]:
    """Each rule's row and pair, [rule, 3], and their tables, padded to one shape."""
    width = max((size for rule in rules for size in rule.table.shape), default=1)
    tables = np.zeros((len(rules), width, width))
    for table, rule in zip(tables, rules, strict=True):
        table[: len(rule.table), : rule.table.shape[1]] = rule.table
    return np.array([(rule.row, *rule.pair) for rule in rules], np.int64).reshape(-1, 3), tables
