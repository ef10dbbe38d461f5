"""The first pass: from the files of a log to typed, checked rows in shards."""
