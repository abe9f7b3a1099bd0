"""What Duan et al. (2024) print, and under which protocol. None of these figures is ours."""

from typing import NamedTuple


class Column(NamedTuple):
    heading: str
    dataset: str
    measure: str
    n: int
    iw_samples: int


LIKELIHOOD_COLUMNS = [
    Column("MNIST (nats)", "mnist", "nats", 10_000, 1000),
    Column("OMNIGLOT (nats)", "omniglot", "nats", 8_070, 1000),
    Column("CIFAR-10 (bpd)", "cifar10", "bpd", 10_000, 1),
    Column("CelebA-64 (bpd)", "celeba64", "bpd", 19_962, 1),
]

LIKELIHOODS: dict[str, tuple[float | None, ...]] = {  # Table 1.
    "Generalized GBN": (77.86, 86.04, 2.84, 1.95),
    "Attention VAE": (77.63, 89.50, 2.79, None),
    "VDVAE": (78.07, 86.93, 2.87, 2.00),
    "NVAE": (78.19, 90.18, 2.91, 2.03),
    "BIVA": (78.41, 93.54, 3.08, 2.48),
    "DVAE++": (78.49, 97.43, 3.38, None),
    "Conv DRAW": (None, 91.00, 3.58, None),
    "VFlow": (None, None, 2.98, None),
    "ANF": (None, None, 3.05, None),
    "Flow++": (None, None, 3.08, None),
    "Residual flow": (None, None, 3.28, None),
    "Real NVP": (None, None, 3.49, 3.02),
    "delta-VAE": (None, None, 2.83, None),
    "PixelVAE++": (78.00, None, 2.90, None),
    "VampPrior": (78.45, None, None, None),
    "MAE": (77.98, None, 2.95, None),
    "Lossy VAE": (78.53, 89.83, 2.95, None),
    "MaCow": (None, None, 3.16, None),
    "PixelCNN++": (None, None, 2.92, None),
    "PixelRNN": (None, None, 3.00, None),
    "Image Transformer": (None, None, 2.90, None),
    "PixelSNAIL": (None, None, 2.85, None),
    "Gated PixelCNN": (None, None, 3.03, None),
    "DirVAE": (84.76, 95.82, None, None),
    "SBVAE": (99.27, 128.82, None, None),
}

FIDS = {"Generalized GBN": 38.4, "VDVAE": 40.1, "Glow": 48.9, "NVAE": 51.7, "PixelCNN": 65.9}  # Figure 4.

# The paper states no protocol for FID, so this is NVAE's.
FID_SAMPLES = 50_000
FID_EXTRACTOR = "pt_inception-2015-12-05"  # Only its distances are FID.

PERPLEXITIES = {  # Table 3: depth, 20 Newsgroups, RCV1, R8. Its data files are not public.
    "Generalized GBN": (5, 589, 685, 385),
    "ProGBN-wv": (5, 614, 735, 408),
    "ProGBN-kg": (5, 620, 753, 411),
    "ProGBN-x": (5, 653, 798, 436),
    "dc-ETM": (5, 647, 801, 420),
    "SawETM": (5, 685, 873, 530),
    "WHAI": (5, 726, 906, 773),
    "GBN": (5, 678, 877, 657),
    "ETM": (1, 742, 921, 985),
    "ProdLDA": (1, 784, 951, 561),
    "LDA": (1, 735, 942, 966),
}
