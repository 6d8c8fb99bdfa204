"""Scoring the windows of one video, in their order, as `Classifier.score` would score each."""

from collections.abc import Iterator

import numpy as np

from stair_core.cache.windowed import WindowSource
from stair_core.loading.loader import Batch, read_views
from stair_core.loading.views import RgbClip, View
from stair_core.models.classifier import Classifier, Probabilities
from stair_core.models.network import Network

Key = tuple[tuple[int, ...], View]  # the frames of the video that a view shows, and how it shows them


class WindowScorer:
    """A view of RGB frames is scored once, however many windows hold it, and may be scored before its window ends."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._known: dict[Network, dict[Key, Probabilities]] = {
            network: {} for network in classifier.networks if isinstance(network.input, RgbClip)
        }

    def __call__(self, window: WindowSource) -> Probabilities:
        def mean(network: Network) -> Probabilities:
            rows = list(self._views(network, window)) if network in self._known else network.score_views(window)
            return np.mean(rows, axis=0, keepdims=True)

        return self._classifier.combine([mean(network) for network in self._classifier.networks])[0]

    def prepare(self, window: WindowSource) -> None:
        """Score what can be scored of a window whose last frames are yet to come."""
        for network in self._known:
            list(self._views(network, window))

    def _views(self, network: Network, window: WindowSource) -> Iterator[Probabilities]:
        """The scores of those of the window's views whose frames have all come."""

        def key(view: View) -> Key:
            return tuple(window.start + index for index in network.input.indices(window, view)), view._replace(start=0)

        known = {old: row for old, row in self._known[network].items() if min(old[0]) >= window.start}
        self._known[network] = known
        for batch in network.test_batches(window):
            ready = [view for view in batch if max(key(view)[0]) < window.reached]
            if new := list({key(view): view for view in ready if key(view) not in known}.values()):
                pixels = read_views(network.sampling, window, new, network.recipe.test_size)
                rows = network.probabilities(Batch(*map(network.link.device.send, pixels)))
                # With several crops of each view, the rows come crop by crop.
                known.update(zip(map(key, new), rows.reshape(-1, len(new), rows.shape[1]).mean(axis=0), strict=True))
            yield from (known[key(view)] for view in ready)
