"""The optimizers. They know only arrays: chances, bids, masks and caps."""
