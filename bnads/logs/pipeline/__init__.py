"""The passes that turn a log into a history, and the order that they run in."""
