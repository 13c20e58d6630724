"""Which features predict? The sample's yields and currencies, beside one that is planted."""

import numpy as np

import btscore

sample = btscore.load_sample()
opens = sample.prices["open"]

# A made-up series that knows the direction of the move to be forecast on 58% of days.
direction = np.sign(opens.shift(-2) - opens.shift(-1))
rng = np.random.default_rng(0)
planted = direction * np.where(rng.random(len(opens)) < 0.58, 1, -1)

features = sample.features.assign(planted=planted)
market = btscore.Market(sample.prices, features, lag=0, transforms="as-is", name="NASDAQ")
table = btscore.run("bayes", market).importance()

whole = table[table["span"] == "whole"].sort_values("gain_alone", ascending=False)
columns = ["feature", "gain_alone", "loss_left_out", "p_value", "predicts"]
print(whole[columns].round(4).to_string(index=False))
