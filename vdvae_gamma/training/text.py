"""Training the bag-of-words model on a corpus."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vdvae_gamma.console import duration
from vdvae_gamma.data.batches import BatchStream
from vdvae_gamma.data.counts import describe
from vdvae_gamma.data.documents import Documents, read_text_data
from vdvae_gamma.evaluation.documents import measure_text
from vdvae_gamma.figures.topics import write_documents
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.gbn.warm import find_topics
from vdvae_gamma.models.text import TextVAE
from vdvae_gamma.objectives import Objective
from vdvae_gamma.objectives.text import WordByWord
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.training.task import Task
from vdvae_gamma.tuning import seed_device

_VALIDATION_DRAWS = 4
_SHARE_OF_TIME_FOR_TOPICS = 0.5


class TextTask(Task):
    criterion = "perplexity"

    def read_data(self) -> None:
        H, data = self.H, read_text_data(self.H, self.vocabulary, self.trained)
        self.vocabulary, self.tokens = data.vocabulary, data.validation()
        documents = Documents(self.tokens.observed)
        self.tokens_a_document = documents.counts.data.sum(dtype=float) / len(documents)
        n_batch = min(H.n_batch, max(1, len(documents) // (H.accumulate * self.ranks.size)))
        self.stream = BatchStream(documents, replace(H, n_batch=n_batch), self.ranks.rank, self.ranks.size)

    def describe_data(self) -> str:
        training, validation = (round(counts.data.sum(dtype=float)) for counts in self.tokens)
        return f"{describe(self.tokens.observed)}; {training:,} training and {validation:,} validation tokens"

    def build_model(self) -> TextVAE:
        return TextVAE(self.H, self.tokens.observed.shape[1])

    def objective(self, model: TextVAE) -> Objective:
        return WordByWord(model, self.tokens_a_document, len(self.stream.examples))

    def warm_start(self, models: list[TextVAE]) -> float:
        started = time.monotonic()
        by_word, concentration = self.ranks.from_first(lambda: self._first_topics(models[0].layer_units[-1]))
        for model in models:
            model.start_from(by_word, concentration, self.tokens_a_document)
        return self.ranks.mean(time.monotonic() - started)

    def _first_topics(self, width: int) -> tuple[torch.Tensor, torch.Tensor]:
        H, counts = self.H, self.tokens.observed
        if not H.warm_sweeps:
            by_word = torch.from_numpy(counts.sum(0))[:, None] / width
            return by_word * torch.empty(len(by_word), width).log_normal_(0, 0.5), torch.full((width,), 0.05)
        settings = Settings.choose([width], sweeps=H.warm_sweeps, eta=H.eta, seed=H.seed)
        seconds = _SHARE_OF_TIME_FOR_TOPICS * 60 * (H.num_minutes or math.inf)
        topics = find_topics(counts, settings, seconds, torch.get_num_threads() * self.ranks.on_this_host, self.console)
        self.console.say(f"topics: from {topics.sweeps:,} Gibbs sweeps, in {duration(self.console.task_seconds())}")
        return torch.from_numpy(topics.by_word), torch.from_numpy(topics.concentration)

    def validate(self, model: TextVAE, watch: Callable[[int, int], None]) -> dict[str, Any]:
        return measure_text(model, self.tokens.first(self.H.eval_limit), _VALIDATION_DRAWS, self.ranks, watch)

    def headline(self, result: dict[str, Any]) -> str:
        return f"perplexity {result['perplexity']:.1f} on {result['heldout_tokens']:,} tokens"

    @torch.no_grad()
    def draw(self, model: TextVAE, stem: Path) -> None:
        """The likeliest words of documents drawn from the prior."""
        if self.H.num_images_visualize:
            seed_device(model.device, derive_seed(Stream.SAMPLES, self.H.seed))
            rates = model.imagine(self.H.num_images_visualize).cpu().numpy()
            write_documents(stem.with_suffix(".txt"), rates, self.vocabulary)
