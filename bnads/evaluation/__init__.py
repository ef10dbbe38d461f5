"""Will it earn more? Off-policy estimates, effects, exposure, and measures of a model's fit."""
