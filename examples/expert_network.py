"""Choose a slate from an expert's beliefs alone, then let a log correct them.

Run it from the root of a checkout.
"""

import bnads

believed = bnads.fit(expert="models/lending.toml", ads="data/ads.csv")
print(believed.slate({"credit": "poor"}), end="\n\n")
print(believed.update("data/log.csv").slate({"credit": "poor"}))
