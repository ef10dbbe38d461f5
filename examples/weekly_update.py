"""Judge a model on a later log, then add that log to it. Run it from the root of a checkout."""

import bnads

model = bnads.fit("data/log.csv", ads="data/ads.csv", half_life=60)
print(bnads.evaluate(model, "data/later.csv", policy=bnads.Policy.load("data/policy.toml")))

newer = model.update("data/later.csv")
newer.save("newer.bnads")
print(newer.slate({"credit": "good"}))
