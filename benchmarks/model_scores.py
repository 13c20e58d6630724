"""Print the scores that docs/models.md quotes: each model on the sample, and a planted edge."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss

from btscore import load_sample, walk_forward
from btscore.arrays import Floats
from btscore.bayes.calibration import running_base_rate
from btscore.bayes.labels import direction_labels
from btscore.bayes.likelihoods import MODELS

WARMUP = 504


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|")


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def sample_scores() -> None:
    sample = load_sample()
    labels = direction_labels(sample.prices["open"].to_numpy(), 1)
    scored = ~np.isnan(labels) & (np.arange(len(labels)) >= WARMUP)
    y = labels[scored]

    def scores(p: Floats) -> list[str]:
        hits, bold = (p > 0.5) == y, np.maximum(p, 1 - p) > 0.9
        values = (hits.mean(), log_loss(y, p), brier_score_loss(y, p))
        bold_hits = f"{hits[bold].mean():.0%}" if bold.any() else "-"
        return [*(f"{value:.4f}" for value in values), str(bold.sum()), bold_hits]

    print(f"The sample: {len(y):,} scored forecasts\n")
    print_header(
        "Model", "Accuracy", "Log loss", "Brier", "Calls above 90%", "Right", "Calibrated log loss"
    )
    print_row("base rate", *scores(running_base_rate(labels, 1)[scored]), "-")
    for model in MODELS:
        raw, calibrated = (
            walk_forward(sample.features, labels, model=model, calibrate=calibrate)[scored]
            for calibrate in (False, True)
        )
        print_row(f"`{model}`", *scores(raw), f"{log_loss(y, calibrated):.4f}")


def share_of_planted_gain(model: str, calibrate: bool, seed: int) -> float:
    """The model's log-loss gain over the base rate, as a share of the true probabilities' gain."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(6000, 2))
    X = factors.repeat(4, axis=1) + 0.4 * rng.normal(size=(6000, 8))
    truth = expit(0.5 * factors[:, 0])
    y = (rng.random(6000) < truth).astype(float)
    forecasts = walk_forward(X, y, model=model, calibrate=calibrate)
    base, ours, best = (
        log_loss(y[WARMUP:], p[WARMUP:]) for p in (running_base_rate(y, 1), forecasts, truth)
    )
    return (base - ours) / (base - best)


def planted_scores() -> None:
    print("\nA planted edge: share of the possible gain, mean of 10 seeds\n")
    print_header("Model", "Raw", "Calibrated")
    for model in MODELS:
        shares = (
            np.mean([share_of_planted_gain(model, calibrate, seed) for seed in range(10)])
            for calibrate in (False, True)
        )
        print_row(f"`{model}`", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    sample_scores()
    planted_scores()
