"""Bayes' rule from known parameters, with no training data."""

import numpy as np

from btscore import BayesClassifier

# A test that finds 97% of cases of a rare illness, and wrongly flags 5% of the well.
screening = BayesClassifier.from_tables(
    ["ill", "well"],
    priors=[0.001, 0.999],
    tables=[[[0.03, 0.97], [0.95, 0.05]]],  # for each class, P(negative) and P(positive)
)
print(f"P(ill | positive test) = {screening.predict_proba([[1]])[0, 0]:.6f}")

# Adult heights in inches.
classes = np.array(["man", "woman"])
priors, means, stds = np.array([[0.49, 0.51], [69.4, 63.8], [4.686, 4.181]])
by_height = BayesClassifier.from_normals(classes, priors=priors, means=means, stds=stds)
for height in (60, 72):
    print(f"P(man | {height} inches) = {by_height.predict_proba([[height]])[0, 0]:.6f}")

# The two groups overlap, so even the true model is often wrong. No classifier can do better.
heights, step = np.linspace(30, 110, 8001, retstep=True)
called = np.searchsorted(classes, by_height.predict(heights[:, None]))
z = (heights - means[called]) / stds[called]
density_when_right = priors[called] * np.exp(-(z**2) / 2) / (stds[called] * np.sqrt(2 * np.pi))
print(f"Best possible accuracy = {density_when_right.sum() * step:.4f}")
