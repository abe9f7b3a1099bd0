"""From text to words: choosing a vocabulary, and counting its words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from vdvae_gamma.errors import UserError


@cache
def _word() -> re.Pattern[str]:
    r"""\w alone would cut words at their combining marks, such as the vowels of Hindi."""
    marks = "".join(each for each in map(chr, range(2**16)) if unicodedata.category(each)[0] == "M")
    return re.compile(rf"\w[\w{marks}]*")


def _plain(text: str) -> str:
    """An accent may be stored with its letter or apart from it."""
    return unicodedata.normalize("NFC", text.lower())


def _words(text: str) -> list[str]:
    return _word().findall(_plain(text))


def commonest_words(documents: Iterable[str], most: int) -> list[str]:
    """In alphabetical order, without English stop words, single letters, numbers and the words of one document."""
    spread = Counter(word for document in documents for word in set(_words(document)))
    shared = (word for word, n in spread.items() if n > 1 and word not in ENGLISH_STOP_WORDS)
    fit = filter(re.compile(r"[^\d_]{2,}").fullmatch, shared)
    return sorted(sorted(fit, key=lambda word: (-spread[word], word))[:most])


def word_counter(vocabulary: list[str]) -> Callable[[list[str]], Any]:
    """From documents to their sparse counts."""
    plain = list(map(_plain, vocabulary))
    if len(set(plain)) < len(plain):
        raise UserError(f"the vocabulary has {Counter(plain).most_common(1)[0][0]!r} more than once")
    return CountVectorizer(analyzer=_words, vocabulary=plain).transform
