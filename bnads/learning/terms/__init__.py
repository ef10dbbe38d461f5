"""The kinds of effect that a stage's log-odds are the sum of, a file each."""
