"""How readable topics are. `topics` is [topics, words], and a topic's words are those it weighs most."""

import numpy as np
from scipy.sparse import csr_array


def top_columns(topics: np.ndarray, n: int) -> np.ndarray:
    """Along the last axis, the heaviest first."""
    columns = np.argpartition(-topics, min(n, topics.shape[-1]) - 1)[..., :n]
    return np.take_along_axis(columns, np.argsort(-np.take_along_axis(topics, columns, -1), kind="stable"), -1)


def diversity(topics: np.ndarray, n: int = 25) -> float:
    """The share of distinct words among all topics' words (Dieng et al., 2020)."""
    columns = top_columns(topics, n)
    return len(np.unique(columns)) / columns.size


def coherence(topics: np.ndarray, counts: csr_array, n: int = 10) -> float:
    """The mean NPMI of the pairs of each topic's words, from the documents that hold them. From -1 to 1."""
    present, scores = (counts > 0).tocsc().astype(np.int64), []
    for columns in top_columns(topics, n):
        chosen = present[:, columns]
        joint = (chosen.T @ chosen).toarray() / counts.shape[0]
        first, second = np.triu_indices(len(columns), 1)
        both = joint[first, second]
        with np.errstate(all="ignore"):
            npmi = np.log(joint[first, first] * joint[second, second]) / np.log(both) - 1
        scores.append(np.select([both == 0, both == 1], [-1, 1], npmi).mean())
    return float(np.mean(scores))
