"""Every random number derives from a key, so no generator's state is ever stored."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What a key is for. Exact resuming depends on these numbers: add to them, never renumber."""

    ORDER = 0
    AUGMENTATION = 1
    TRAINING_NOISE = 2
    USER_LAYERS = 3
    EVALUATION_PIXELS = 4
    EVALUATION_NOISE = 5
    SAMPLES = 6
    GBN_START = 7
    GBN_SWEEP = 8
    GBN_FROZEN = 9
    GBN_BATCH = 10
    TOKEN_SPLIT = 11
    VALIDATION_TOKENS = 12


def derive_seed(stream: Stream, *key: int) -> int:
    return int(np.random.SeedSequence([stream, *key]).generate_state(1, np.uint64)[0])


def numpy_generator(stream: Stream, *key: int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(stream, *key))
