"""Any table that a user brings, as batches of cells that know which file and row they came from."""
