"""Print the scores that docs/models.md quotes: each model on the sample, and planted edges."""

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


def share_of_trades_gain(count: int, at_once: int, markets: int = 200) -> float:
    """The same share for trades with eight features, of which one has a logistic slope of 0.85."""
    losses = np.zeros(3)
    for seed in range(markets):
        rng = np.random.default_rng(seed)
        X, ends = rng.normal(size=(count, 8)), np.arange(count) + rng.exponential(at_once, count)
        truth = expit(0.85 * X[:, 0])
        y = rng.random(count) < truth
        ours = walk_forward(X, y, model="student", warmup=50, calibrate=True, label_end=ends)
        base = running_base_rate(y, label_end=ends)
        losses += [-np.log(np.where(y, p, 1 - p)[50:]).sum() for p in (base, ours, truth)]
    return (losses[0] - losses[1]) / (losses[0] - losses[2])


def trade_scores() -> None:
    print("\nTrades: share of the possible gain over 200 seeds\n")
    print_header("Trades", *(f"About {n} open at once" for n in (1, 10, 30)))
    for count in (150, 300, 600, 2000):
        print_row(f"{count:,}", *(f"{share_of_trades_gain(count, n):.0%}" for n in (1, 10, 30)))


if __name__ == "__main__":
    sample_scores()
    planted_scores()
    trade_scores()
