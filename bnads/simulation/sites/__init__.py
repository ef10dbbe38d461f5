"""A comparison site whose outcomes come from how visitors and lenders behave."""
