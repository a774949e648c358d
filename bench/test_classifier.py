"""The classifier's time and log loss, against scikit-learn's Nystroem pipeline and against river.

Every model has its defaults. It is built and fitted on 70% of the standardised rows, which is what
is timed, and is scored on the rest. Times are the processor's.
"""

import functools
import time

import numpy as np
import pytest
import river.datasets
from river import feature_extraction, linear_model, tree
from sklearn import datasets
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mixfast.sklearn import OnlineKernelClassifier


def from_river(dataset):
    samples = list(dataset())
    return np.array([list(x.values()) for x, _ in samples], float), [y for _, y in samples]


def clusters(n, dim, k, seed):
    return datasets.make_classification(n, dim, n_informative=6, n_classes=k, random_state=seed)


# Those marked * had no part in the choice of the defaults.
DATA = {
    "Wine*": lambda: datasets.load_wine(return_X_y=True),
    "Breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "Phishing": lambda: from_river(river.datasets.Phishing),
    "Digits": lambda: datasets.load_digits(return_X_y=True),
    "Image segments*": lambda: from_river(river.datasets.ImageSegments),
    "Bananas": lambda: from_river(river.datasets.Bananas),
    "Hastie 10.2*": lambda: datasets.make_hastie_10_2(12_000, random_state=0),
    "Shuttle*": lambda: from_river(river.datasets.Shuttle),
    "Clusters*": lambda: clusters(100_000, 20, 2, 7),
    "Clusters of 8 classes*": lambda: clusters(100_000, 12, 8, 8),
}


class River:
    """One pass of `learn_one`. The rows are turned into dicts before the clock starts."""

    def __init__(self, model, samples):
        self.model, self.classes = model, sorted({y for _, y in samples})
        for x, y in samples:
            model.learn_one(x, y)

    def predict_proba(self, X):
        each = (self.model.predict_proba_one(dict(enumerate(x))) for x in X.tolist())
        return np.array([[p.get(label, 0) for label in self.classes] for p in each])


def fourier_features(dim, k):
    """About 100 random features, as many as Nystroem has."""
    sampler = feature_extraction.RBFSampler(1 / dim, max(1, 100 // dim), seed=0)
    last = linear_model.LogisticRegression if k == 2 else linear_model.SoftmaxRegression
    return sampler | last()


def measured(fit, rounds, X, y):
    """The least time, and the mean log loss, over the seeds."""
    times, losses = [], []
    for seed in range(rounds):
        start = time.process_time()
        model = fit(seed)
        times.append(time.process_time() - start)
        losses.append(log_loss(y, model.predict_proba(X)))
    return min(times), np.mean(losses)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", DATA)
def test_the_classifier(name, report):
    X, labels = DATA[name]()
    y = np.unique(labels, return_inverse=True)[1]
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
    scaler, k = StandardScaler().fit(X), y.max() + 1
    X, score = (
        scaler.transform(X),
        functools.partial(measured, X=scaler.transform(X_test), y=y_test),
    )
    samples = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]

    def nystroem(seed):
        steps = Nystroem(random_state=seed), SGDClassifier("log_loss", random_state=seed)
        return make_pipeline(*steps).fit(X, y)

    seconds, loss = score(
        lambda seed: OnlineKernelClassifier(random_state=seed, n_threads=1).fit(X, y), 5
    )
    peers = {
        "Nystroem + SGDClassifier": score(nystroem, 5),
        "river's RBFSampler": score(lambda _: River(fourier_features(X.shape[1], k), samples), 1),
        "river's Hoeffding tree": score(
            lambda _: River(tree.HoeffdingTreeClassifier(), samples), 1
        ),
    }
    work = f"{name} ({len(X):,} x {X.shape[1]}, {k} classes)"
    for peer, (their_seconds, their_loss) in peers.items():
        times = f"{1e3 * seconds:.1f} and {1e3 * their_seconds:.1f} ms"
        report(f"{work}, speed over {peer}", their_seconds / seconds, at_least=2, detail=times)
        losses = f"{loss:.3f} and {their_loss:.3f}"
        report(f"{work}, log loss over {peer}", loss / their_loss, at_most=1, detail=losses)
    stream = score(lambda _: OnlineKernelClassifier(n_threads=1).partial_fit(X, y, range(k)), 3)
    detail = f"{1e3 * stream[0]:.1f} ms, log loss {stream[1]:.3f}"
    report(f"{work}, time of partial_fit over fit", stream[0] / seconds, detail=detail)
