"""The SVM on a program's descriptors: each class against the rest, with a Gaussian kernel."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from certify.art.brain.operators import Maps
from detectors.boxes import Floats, Ints

_FOLDS = 3
_PENALTY = 4.0
_GAMMA = 0.4  # for features of variance 1, and divided by their number


class Svm(NamedTuple):
    """The parameters of a fitted SVM."""

    mean: Floats
    spread: Floats
    support: Floats  # (vectors, features)
    weights: Floats  # (vectors, classes)
    bias: Floats

    def scores(self, descriptors: Maps) -> Floats:
        """Return scores of shape (n, classes)."""
        features = (_compressed(descriptors) - self.mean) / self.spread
        distances = cdist(features, self.support, "sqeuclidean")
        return np.asarray(np.exp(-distances) @ self.weights + self.bias)


def fit_svm(descriptors: Maps, labels: Ints) -> Svm:
    """Fit an SVM, and keep only its support vectors."""
    mean, spread, features, kernel = _standardised(descriptors)
    weights, bias = _solve(kernel, labels)
    used = weights.any(axis=1)
    return Svm(mean, spread, features[used], weights[used], bias)


def held_out_accuracy(descriptors: Maps, labels: Ints) -> float:
    """Return the balanced accuracy from three-fold cross-validation."""
    kernel, folds = _standardised(descriptors)[3], np.empty(len(labels), np.int64)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % _FOLDS
    right = np.zeros(len(labels))
    for held in (folds == fold for fold in range(_FOLDS)):
        weights, bias = _solve(kernel[np.ix_(~held, ~held)], labels[~held])
        right[held] = (kernel[np.ix_(held, ~held)] @ weights + bias).argmax(axis=1) == labels[held]
    return float((np.bincount(labels, right) / np.bincount(labels)).mean())


def _compressed(descriptors: Maps) -> Floats:
    """Compress outliers, which a division in the program can make very large."""
    return np.arcsinh(descriptors.astype(np.float64))


def _standardised(descriptors: Maps) -> tuple[Floats, Floats, Floats, Floats]:
    from sklearn.metrics.pairwise import rbf_kernel

    values = _compressed(descriptors)
    mean = values.mean(axis=0)
    spread = (values.std(axis=0) + 1e-6) * np.sqrt(values.shape[1] / _GAMMA)
    features = (values - mean) / spread
    return mean, spread, features, rbf_kernel(features, gamma=1)


def _solve(kernel: Floats, labels: Ints) -> tuple[Floats, Floats]:
    from sklearn.svm import SVC

    classes = labels.max() + 1
    weights, bias = np.zeros((len(labels), classes)), np.zeros(classes)
    # With two classes, one SVM is enough: the first class keeps a score of zero.
    for label in range(int(classes == 2), classes):
        fitted = SVC(kernel="precomputed", C=_PENALTY, class_weight="balanced")
        fitted.fit(kernel, labels == label)
        weights[fitted.support_, label], bias[label] = fitted.dual_coef_[0], fitted.intercept_[0]
    return weights, bias
