"""Pictures of a gamma belief network: trees of topics, and image factors as tiles."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vdvae_gamma.errors import UserError
from vdvae_gamma.figures.images import tile, write_picture
from vdvae_gamma.files import replacing
from vdvae_gamma.gbn.network import Network
from vdvae_gamma.metrics.topics import top_columns

MAX_TREE_ROWS = 200
_BOX, _GAP, _LINE = 2.5, 0.5, 0.16  # Inches.
_CHARACTERS_A_LINE, _WORDS_A_DOCUMENT = 36, 12


def word_names(vocabulary: list[str] | None, words: int) -> list[str]:
    return vocabulary or [str(column) for column in range(words)]


def top_words(rates: np.ndarray, vocabulary: list[str], n: int) -> list[str]:
    return [vocabulary[column] for column in top_columns(rates, n)]


def write_documents(path: Path, rates: Iterable[np.ndarray], vocabulary: list[str] | None) -> None:
    """A line of the likeliest words for each row of word rates."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for row in rates:
            vocabulary = word_names(vocabulary, len(row))
            print(*top_words(row, vocabulary, _WORDS_A_DOCUMENT), file=file)


def draw_tiles(path: Path, layers: list[np.ndarray], image_shape: tuple[int, ...]) -> None:
    """Each layer starts a new row, and each tile is scaled to its own largest value."""
    if path.suffix.lower() != ".png":
        raise UserError(f"tiles are written as a .png, not as {path}")
    columns, pictures = min(20, max(map(len, layers))), []
    for rates in layers:
        pixels = 255 * rates / rates.max(1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
        pictures.append(tile(pixels.round().astype(np.uint8).reshape(len(rates), *image_shape[:2], -1), columns))
    write_picture(path, np.concatenate(pictures))


def draw_tree(
    path: Path,
    network: Network,
    vocabulary: list[str],
    roots: list[tuple[int, int]],
    threshold: float,
    branches: int,
    words: int,
) -> None:
    """`roots` are (layer, rank), counting from 1 as printed. The top layer is on the left."""
    from matplotlib.figure import Figure

    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"a tree is written as .png, .svg or .pdf, not as {path}")
    for layer, rank in roots:
        if layer > len(network.phi) or rank > network.widths[layer - 1]:
            raise UserError(f"there is no unit {layer}.{rank}: the widths are {network.widths}")
    units = [(layer - 1, int(network.ranking(layer - 1)[rank - 1])) for layer, rank in roots]
    links = sorted({link for layer, unit in units for link in network.links(layer, [unit], threshold, branches)})
    heights = _arrange(network, units, links)
    if (rows := max(map(len, heights.values()))) > MAX_TREE_ROWS:
        raise UserError(f"the tree has {rows} units in a layer, and {MAX_TREE_ROWS} fit: lower --branches")

    labels = {}
    for layer, column in heights.items():
        ranks = np.argsort(network.ranking(layer)) + 1
        for unit in column:
            text = " ".join(top_words(network.topics[layer][unit], vocabulary, words))
            labels[layer, unit] = textwrap.wrap(f"{layer + 1}.{ranks[unit]}  {text}", _CHARACTERS_A_LINE)
    left = {layer: order * (_BOX + _GAP) + 0.1 for order, layer in enumerate(heights)}
    size = max(left.values()) + _BOX + 0.1, rows * _LINE * (max(map(len, labels.values())) + 0.9)
    figure = Figure(size, dpi=110)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(1, 0))
    axes.set_axis_off()
    for layer, parent, child, weight in links:
        below = network.below(layer)
        ends = [left[layer] + _BOX, left[below]], [heights[layer][parent], heights[below][child]]
        axes.plot(*ends, color="#4878a8", alpha=0.7, linewidth=4 * weight**0.5)
    for (layer, unit), lines in labels.items():
        half, middle = _LINE * (len(lines) + 0.5) / size[1] / 2, heights[layer][unit]
        axes.fill_between([left[layer], left[layer] + _BOX], middle - half, middle + half, color="#e8eef5", zorder=3)
        axes.text(left[layer] + 0.05, middle, "\n".join(lines), size=9, va="center", parse_math=False, zorder=4)
    with replacing(path) as partial:
        figure.savefig(partial)


def _arrange(
    network: Network, roots: list[tuple[int, int]], links: list[tuple[int, int, int, float]]
) -> dict[int, dict[int, float]]:
    """Heights from 0 to 1 by layer and unit. A child goes near its parents, so that few links cross."""
    heights: dict[int, dict[int, float]] = {}
    for layer in range(max(roots)[0], -1, -1):
        pulls = {unit: [(order / len(roots), 1.0)] for order, (at, unit) in enumerate(roots) if at == layer}
        for above, parent, child, weight in links:
            if network.below(above) == layer:
                pulls.setdefault(child, []).append((heights[above][parent], weight))
        order = sorted(
            pulls, key=lambda unit: np.average(np.array(pulls[unit])[:, 0], weights=np.array(pulls[unit])[:, 1])
        )
        if order:
            heights[layer] = {unit: (row + 0.5) / len(order) for row, unit in enumerate(order)}
    return heights
