"""Marketplaces whose truth is known, and the feedback loop between a policy and its users."""

from bnads.simulation.credit_cards import cards
from bnads.simulation.delays import delay_approvals
from bnads.simulation.kinds import KINDS, marketplace
from bnads.simulation.market import Marketplace
from bnads.simulation.sites.site import Site, site

__all__ = ["KINDS", "Marketplace", "Site", "cards", "delay_approvals", "marketplace", "site"]
