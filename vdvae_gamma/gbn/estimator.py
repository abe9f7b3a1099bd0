"""The gamma belief network as a scikit-learn estimator."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from vdvae_gamma.console import Console
from vdvae_gamma.data.counts import as_counts
from vdvae_gamma.errors import UserError
from vdvae_gamma.gbn.fitting import Pace, check_heldout, start_fit
from vdvae_gamma.gbn.frozen import Frozen
from vdvae_gamma.gbn.minibatch import MiniBatchFit, MiniBatchSampler
from vdvae_gamma.gbn.network import Network, Outcome
from vdvae_gamma.gbn.settings import DEFAULT_BATCH_SIZE, INFERENCE_SWEEPS, Settings
from vdvae_gamma.gbn.storage import StoredNetwork
from vdvae_gamma.gbn.team import Team
from vdvae_gamma.metrics.perplexity import split_tokens
from vdvae_gamma.seeds import Stream, numpy_generator
from vdvae_gamma.workers import split, start_workers


class GammaBeliefNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A deep topic model of a documents × words matrix, sparse or dense. One layer is Poisson factor analysis.

    Parameters
    ----------
    widths : the units of each layer, from the data up. The default is (128, 64, 32).
    max_width, depth : instead of `widths`, add layers one by one and infer their widths.
    sweeps : Gibbs sweeps (200), for each layer if they are added one by one; or mini-batch steps (1,000).
    link : "poisson" for counts, "binary" for presence, "real" for non-negative numbers of about 1.
    sampler : "collapsed", "blocked", "mlsgr", "sgrrm" or "sgrem". The default follows from the rest.
    batch_size : documents a step. Setting it selects mini-batches.
    eta : the Dirichlet prior of the weights. Larger gives fewer, broader units.
    transform_sweeps : sweeps for new documents, of which the later half is averaged.
    total_documents : the corpus's size, for `partial_fit`. The default is the number seen so far.
    n_jobs : threads; -1 is every core. The result does not depend on it.
    """

    network_: Network
    settings_: Settings
    vocabulary_: list[str] | None

    def __init__(
        self,
        widths: int | Sequence[int] | None = None,
        *,
        max_width: int | None = None,
        depth: int | None = None,
        sweeps: int | None = None,
        link: str = "poisson",
        sampler: str | None = None,
        batch_size: int | None = None,
        eta: float = 0.05,
        transform_sweeps: int = INFERENCE_SWEEPS,
        total_documents: int | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.widths, self.max_width, self.depth, self.sweeps = widths, max_width, depth, sweeps
        self.link, self.sampler, self.batch_size, self.eta = link, sampler, batch_size, eta
        self.transform_sweeps, self.total_documents = transform_sweeps, total_documents
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(self, X: Any, y: None = None, heldout: Any = None) -> Self:
        """`heldout` has more tokens of the same documents. Their perplexity is in `outcomes_`, one a stage."""
        settings = self._settings(self.batch_size)
        data = self._counts(X, settings.link, reset=True)
        fit = start_fit(settings, data, None if heldout is None else as_counts(heldout, "poisson"))
        outcomes: list[Outcome] = []
        with start_workers(effective_n_jobs(self.n_jobs)) as workers, closing(Console(self.verbose)) as console:
            pace = Pace(fit, workers, console)
            while fit.done < fit.total:
                outcomes += filter(None, [pace.advance()])
        self.settings_, self.outcomes_, self.network_ = settings, outcomes, outcomes[-1].network
        self._stream, self._seen = fit.sampler if isinstance(fit, MiniBatchFit) else None, data.shape[0]
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Take a mini-batch step for every `batch_size` documents of `X`."""
        first = not hasattr(self, "network_")
        settings = self._settings(self.batch_size or DEFAULT_BATCH_SIZE) if first else self.settings_
        data = self._counts(X, settings.link, reset=first)
        if first:
            self.settings_, self._stream, self._seen = settings, MiniBatchSampler(settings, data.shape[1], Team()), 0
        if self._stream is None or settings.batch_size is None:
            raise UserError("partial_fit cannot continue a Gibbs fit or a loaded network")
        self._seen += data.shape[0]
        with start_workers(effective_n_jobs(self.n_jobs)) as workers:
            for rows in split(data.shape[0], max(1, data.shape[0] // settings.batch_size)):
                self._stream.step(data[rows], self.total_documents or self._seen, workers)
        self.network_ = self._stream.network()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each document's proportions of the first layer's topics."""
        with self._frozen() as frozen:
            return frozen.proportions(self._counts(X, frozen.network.link))

    def perplexity(self, X: Any, heldout: Any = None) -> float:
        """Of `heldout` given the same rows of `X`. Without it, a fifth of the tokens of `X` are held out."""
        with self._frozen() as frozen:
            observed = self._counts(X, frozen.network.link)
            if heldout is None:
                observed, heldout = split_tokens(observed, numpy_generator(Stream.TOKEN_SPLIT))
            heldout = as_counts(heldout, "poisson")
            check_heldout(observed, heldout, frozen.network.link)
            return frozen.perplexity(observed, heldout)

    def score(self, X: Any, y: None = None) -> float:
        """The log-likelihood of a held-out token, for model selection."""
        return -float(np.log(self.perplexity(X)))

    @property
    def components_(self) -> np.ndarray:
        """The first layer's topics, [topics, words]. `network_.topics` has every layer's."""
        return self.network_.phi[0].T

    def save(self, path: str | PathLike[str], vocabulary: Sequence[str] | None = None) -> None:
        check_is_fitted(self)
        words = None if vocabulary is None else list(map(str, vocabulary))
        if words is not None and len(words) != self.n_features_in_:
            raise UserError(f"the vocabulary has {len(words):,} words, and the network {self.n_features_in_:,}")
        StoredNetwork(self.network_, self.settings_, words).save(Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """From `save`, or from a folder that the `gbn` command wrote. The words are in `vocabulary_`."""
        network, settings, vocabulary, _ = StoredNetwork.load(Path(path))
        choices = settings.choices()
        self = cls(random_state=choices.pop("seed"), **choices)
        self.network_, self.settings_, self.n_features_in_, self._stream = network, settings, len(network.phi[0]), None
        self.vocabulary_ = vocabulary
        return self

    def _settings(self, batch_size: int | None) -> Settings:
        seed = self.random_state
        drawn = check_random_state(seed).randint(2**31)
        choices = self.widths, self.max_width, self.depth, self.sweeps, self.link, self.sampler, batch_size, self.eta
        return Settings.choose(*choices, seed=seed if isinstance(seed, int) else drawn)

    def _counts(self, X: Any, link: str, reset: bool = False) -> csr_array:
        return as_counts(validate_data(self, X, accept_sparse="csr", reset=reset), link)

    @contextmanager
    def _frozen(self) -> Iterator[Frozen]:
        check_is_fitted(self)
        if self.transform_sweeps < 1:
            raise UserError(f"transform_sweeps must be 1 or more, not {self.transform_sweeps}")
        with start_workers(effective_n_jobs(self.n_jobs)) as workers:
            yield Frozen(self.network_, self.transform_sweeps, self.settings_.seed, workers)

    @property
    def _n_features_out(self) -> int:
        return self.network_.widths[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
