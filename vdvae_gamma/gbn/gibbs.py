"""A Gibbs run from start to end: when to add a layer, to prune it, and to collect a state."""

from scipy.sparse import csr_array

from vdvae_gamma.gbn.chain import Chain
from vdvae_gamma.gbn.heldout import HeldOut
from vdvae_gamma.gbn.network import Arrays, Outcome, copy_into
from vdvae_gamma.gbn.settings import Priors, Settings
from vdvae_gamma.metrics.perplexity import perplexity
from vdvae_gamma.workers import Workers

_SWEEPS_BETWEEN_STATES = 5
_NARROWEST_TO_BUILD_ON = 5


class GibbsFit:
    """With fixed widths there is one stage. Layer-wise training has one a layer, and prunes after two thirds."""

    def __init__(self, settings: Settings, data: csr_array, heldout: csr_array | None, stored: Arrays | None) -> None:
        self.settings, self.heldout = settings, None if heldout is None else HeldOut(heldout)
        self.chain = Chain(data, settings.link, settings.sampler == "collapsed", Priors(settings.eta), settings.seed)
        self.burn_in = settings.sweeps * 2 // 3 if settings.depth else settings.sweeps // 2
        if stored:
            self.chain.restore(stored)
            copy_into(self._heldout_state(), stored)
        else:
            for width in settings.widths:
                self.chain.add_layer(width)

    @property
    def done(self) -> int:
        return self.chain.sweeps

    @property
    def total(self) -> int:
        if not self.settings.depth:
            return self.settings.sweeps
        can_grow = len(self.chain.r) >= _NARROWEST_TO_BUILD_ON
        return self.settings.sweeps * (self.settings.depth if can_grow else len(self.chain.phi))

    @property
    def widths(self) -> list[int]:
        return [phi.shape[1] for phi in self.chain.phi]

    def advance(self, workers: Workers) -> Outcome | None:
        """One sweep. At the end of a stage, give its network."""
        chain, sweeps = self.chain, self.settings.sweeps
        into_stage = chain.sweeps % sweeps + 1
        if into_stage == 1 and chain.sweeps:
            chain.add_layer(len(chain.r))
            for array in self._heldout_state().values():
                array.fill(0)
        chain.sweep(workers)
        if self.settings.depth and into_stage == max(1, self.burn_in):
            chain.prune()
        collected = range(sweeps, self.burn_in, -_SWEEPS_BETWEEN_STATES)
        if (heldout := self.heldout) and into_stage in collected:
            phi, blocks = chain.mean_phi(0), chain.blocks
            workers.map(lambda b, _: heldout.add(blocks[b], phi, chain.parts[b].first_layer_mean(chain.r)), len(blocks))
        if into_stage < sweeps:
            return None
        if heldout:
            return Outcome(chain.network(), perplexity(heldout.log_likelihood(), heldout.counts), len(collected))
        return Outcome(chain.network())

    def state(self) -> Arrays:
        return self.chain.state() | self._heldout_state()

    def _heldout_state(self) -> Arrays:
        return {"heldout_rates": self.heldout.rates, "heldout_totals": self.heldout.totals} if self.heldout else {}
