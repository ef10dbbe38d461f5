"""Fitted networks: exact inference, intervals, the model file and export to pgmpy."""
