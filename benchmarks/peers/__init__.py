"""The models that a team might build instead of bnads, each tuned on the log that it is given."""
