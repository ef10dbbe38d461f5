"""Pictures: graphs, charts and the report."""
