"""Two neural click models, and a fair trial of them against the network."""
