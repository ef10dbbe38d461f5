"""The explorer: a page of what-ifs. Nothing asked here is served, logged or counted."""

from bnads.service.explorer.endpoints import routes

__all__ = ["routes"]
