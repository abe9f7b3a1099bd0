"""How well features tell documents' classes apart, by the protocol of Zhou, Cong and Chen (2016)."""

from collections.abc import Iterable

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier

Labelled = tuple[np.ndarray, np.ndarray]


def accuracy(train: Labelled, test: Labelled, exponents: Iterable[int] = range(-10, 16)) -> float:
    """Of LIBLINEAR's logistic regression without an intercept. Five folds of `train` choose C = 2^exponent."""
    model = OneVsRestClassifier(LogisticRegression(solver="liblinear", fit_intercept=False))
    return float(GridSearchCV(model, {"estimator__C": [2.0**e for e in exponents]}, cv=5).fit(*train).score(*test))
