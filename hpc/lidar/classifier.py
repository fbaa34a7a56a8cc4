"""Classes from features by gradient boosting, and a step that makes neighbours agree."""

import abc
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from hpc.io.models import StoredModel, load_model, save_model
from hpc.lidar import features
from hpc.lidar.case import CLASSES, Boosting
from hpc.lidar.classes import Classes
from hpc.lidar.cloud import Cloud, Survey, Tile
from hpc.lidar.lattice import Array
from hpc.lidar.neighbours import mean_over
from hpc.lidar.splits import Split
from hpc.lidar.trees import Trees
from hpc.runtime.errors import InputError

_ROUNDS = 3
_STEPS = 4096
"""Probabilities are averaged as whole numbers of these."""
_THINNING = ((1.0, 0.6), (0.4, 0.25), (0.15, 0.15))
"""The share of points that is kept, and the share of the examples that come from that cloud."""


class Verdict(NamedTuple):
    """On a tile's own points."""

    probabilities: Array
    """[class, point]"""
    heights: Array
    """Above the ground."""


class Model(abc.ABC):
    """What classifies tiles."""

    classes: Classes
    reach: float

    @abc.abstractmethod
    def judge(self, tile: Tile, ground_height: float | None = None) -> Verdict:
        """The tile needs a margin of `reach`."""

    def predict(self, cloud: Cloud, ground_height: float | None = None) -> Array:
        """Each point's LAS code."""
        probabilities, heights = self.judge(cloud.whole(), ground_height)
        return self.classes.encode(probabilities.argmax(axis=0), heights)


class Classifier(Model):
    """Gradient boosting on `features.NAMES`."""

    KIND = "lidar.boosting"
    reach = features.REACH + _ROUNDS * features.NEAR
    trees: Trees

    def __init__(
        self, classes: Mapping[str, Sequence[int]] = CLASSES, boosting: Boosting | None = None
    ) -> None:
        self.classes, self.boosting = Classes.of(classes), boosting or Boosting()

    def fit(self, survey: Survey, samples: int = 400_000, seed: int = 0) -> Self:
        """Learn from about so many of the labelled points."""
        return self.learn(*examples(survey, self.classes, Split(seed=seed), samples))

    def learn(self, table: Array, labels: Array) -> Self:
        """From what `examples` gave."""
        size = self.boosting.rounds, self.boosting.depth, self.boosting.rate
        self.trees = Trees.classify(table, labels, len(self.classes), *size)
        return self

    def describe(
        self, tile: Tile, ground_height: float | None = None
    ) -> tuple[features.Features, Array]:
        """The features of all points that bear on the tile's own, and which those own are."""
        wanted = np.flatnonzero(tile.near(_ROUNDS * features.NEAR))
        return features.describe(tile, wanted, ground_height), tile.own[wanted]

    def judge(self, tile: Tile, ground_height: float | None = None) -> Verdict:
        """As `Model.judge`."""
        (table, neighbours), own = self.describe(tile, ground_height)
        agreed = agree(self.trees.scores(table), neighbours, self.boosting.agreement)
        return Verdict(agreed[:, own], table[0, own])

    def save(self, path: Path | str) -> None:
        """Write a model file."""
        settings = {"classes": self.classes.table, "boosting": self.boosting.model_dump()}
        save_model(path, self.KIND, settings | {"features": features.NAMES}, self.trees._asdict())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read one."""
        return cls.restored(load_model(path, cls.KIND))

    @classmethod
    def restored(cls, stored: StoredModel) -> Self:
        """From a model file's contents."""
        model = cls(stored.settings["classes"], Boosting(**stored.settings["boosting"]))
        rows = np.array([features.NAMES.index(name) for name in stored.settings["features"]])
        trees = Trees(**stored.arrays)
        model.trees = trees._replace(feature=rows[trees.feature].astype(np.uint32))
        return model


def agree(scores: Array, neighbours: Array, strength: float) -> Array:
    """A Potts model's mean field:  q_i ~ exp(score_i + strength x the neighbours' mean q)."""
    probabilities: Array = softmax(scores, axis=0)
    for _ in range(_ROUNDS if strength else 0):
        votes = mean_over(neighbours, np.rint(probabilities.T * _STEPS)).T
        probabilities = softmax(scores + np.float32(strength / _STEPS) * votes, axis=0)
    return probabilities


def examples(survey: Survey, classes: Classes, split: Split, samples: int) -> tuple[Array, Array]:
    """Features [feature, example] and labels, from the survey and from thinner copies of it."""
    counts = classes.count(survey.census.classes)
    classes.check_present(counts, "The survey has")
    share = samples / (counts.sum() * (1 - split.share))
    draw = functools.partial(_draw, classes, split, share)
    parts = [part for tile in survey.map(draw, features.REACH, "describing") for part in tile]
    if not parts:
        raise InputError("No labelled point lies outside the held-out squares. Lower square.")
    table, labels, keys = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    classes.check_present(np.bincount(labels, minlength=len(classes)), "The training area has")
    order = np.argsort(keys, kind="stable")
    return table[:, order], labels[order]


def _draw(classes: Classes, split: Split, share: float, tile: Tile) -> list[tuple[Array, ...]]:
    parts: list[tuple[Array, ...]] = []
    for copy, (kept, weight) in enumerate(_THINNING):
        thin = tile.only(tile.cloud.chance(split.seed + 10) < kept)
        labels, keys = (
            classes.labels(thin.cloud.classification),
            thin.cloud.chance(split.seed + 20 + copy),
        )
        wanted = np.flatnonzero(thin.own & (labels >= 0) & (keys < share * weight / kept))
        wanted = wanted[split.is_learnt(thin.cloud.xyz[wanted])]
        if len(wanted):
            parts.append((features.describe(thin, wanted).table, labels[wanted], keys[wanted]))
    return parts
