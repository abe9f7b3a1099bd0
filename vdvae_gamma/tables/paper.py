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

SCORES = {  # A key of `disentangle`'s result, its heading and its digits.
    "beta_vae": ("BetaVAE", 3),
    "factor_vae": ("FactorVAE", 3),
    "dci_disentanglement": ("DCI-D", 3),
    "dci_informativeness": ("DCI-I", 3),
    "dci_completeness": ("DCI-C", 3),
    "modularity": ("Modularity", 3),
    "sap": ("SAP", 3),
    "mig": ("MIG", 3),
    "mig_by_rank": ("MIG by rank", 3),
    "active_units": ("active units", 0),
    "reconstruction": ("reconstruction", 1),
}
SCORE_POINTS, SCORE_STEPS = 10_000, 300_000  # The paper follows Locatello et al. (2019).

DISENTANGLEMENT = {  # Table 2: the first seven scores.
    "dsprites": {
        "VAE": (0.778, 0.617, 0.103, 0.393, 0.100, 0.793, 0.032),
        "β-VAE": (0.817, 0.597, 0.238, 0.501, 0.266, 0.820, 0.065),
        "FactorVAE": (0.871, 0.746, 0.238, 0.499, 0.205, 0.775, 0.074),
        "β-TCVAE": (0.884, 0.759, 0.304, 0.567, 0.304, 0.877, 0.069),
        "DIP-VAE": (0.855, 0.701, 0.157, 0.402, 0.161, 0.872, 0.043),
        "Generalized GBN": (0.853, 0.626, 0.187, 0.433, 0.271, 0.888, 0.058),
    },
    "shapes3d": {
        "VAE": (0.732, 0.550, 0.156, 0.649, 0.135, 0.847, 0.012),
        "β-VAE": (0.999, 0.802, 0.539, 0.920, 0.455, 0.933, 0.092),
        "FactorVAE": (0.999, 0.844, 0.642, 0.910, 0.530, 0.977, 0.106),
        "β-TCVAE": (1.000, 0.974, 0.876, 0.992, 0.761, 0.962, 0.097),
        "DIP-VAE": (0.976, 0.921, 0.687, 0.900, 0.594, 0.932, 0.089),
        "Generalized GBN": (0.912, 0.841, 0.621, 0.906, 0.514, 0.942, 0.048),
    },
    "cars3d": {
        "VAE": (0.999, 0.753, 0.110, 0.702, 0.070, 0.836, 0.027),
        "β-VAE": (1.000, 0.923, 0.316, 0.559, 0.224, 0.930, 0.005),
        "FactorVAE": (1.000, 0.907, 0.144, 0.682, 0.142, 0.889, 0.009),
        "β-TCVAE": (1.000, 0.929, 0.318, 0.817, 0.246, 0.931, 0.014),
        "DIP-VAE": (1.000, 0.873, 0.261, 0.704, 0.142, 0.837, 0.014),
        "Generalized GBN": (1.000, 0.946, 0.323, 0.813, 0.218, 0.897, 0.023),
    },
}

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
