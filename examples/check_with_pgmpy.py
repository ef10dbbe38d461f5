"""Redo one of bnads's answers with pgmpy alone. Run it from the root of a checkout."""

from pgmpy.inference import VariableElimination

import bnads

model = bnads.fit("data/log.csv", ads="data/ads.csv")
ads, given = ["gold", "travel"], {"credit": "good"}

total = 0.0
for position, name in enumerate(ads, start=1):
    ad = model.catalog[name]
    engine = VariableElimination(model.network(name).do(["placement"]))
    paid = engine.query([ad.pays_on], given | {"placement": f"2P{position}"}, show_progress=False)
    total += ad.bid * paid.get_value(**{ad.pays_on: "yes"})

print(f"pgmpy: ${total:.9f}")
print(f"bnads: ${model.revenue(ads, given).total:.9f}")
