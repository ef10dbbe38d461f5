"""Which of a log's other columns describe the visitor, and how their values become labels."""
