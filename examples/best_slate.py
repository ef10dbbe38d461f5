"""From a log to the best slate for two visitors. Run it from the root of a checkout."""

import bnads

model = bnads.fit("data/log.csv", ads="data/ads.csv")
policy = bnads.Policy(max_ads=3, max_per_advertiser=1)

for visitor in ({"age": 21, "credit": "fair"}, {"income": 150_000, "credit": "excellent"}):
    print(model.slate(visitor, policy=policy), end="\n\n")
