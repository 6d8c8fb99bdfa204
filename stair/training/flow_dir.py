"""Making a dataset ready whose flow another tool made. The flow is read where it lies; only frames are cached."""

import functools
from collections.abc import Sequence

from flow import codec
from flow.files.foreign import FlowDir
from flow.spec import FlowSpec
from stair.models.streams import SteadyFlow, camera_motion
from stair_core.cache.source import Source
from stair_core.cache.store import Cache, announce_failures
from stair_core.datasets import Dataset, Video
from stair_core.datasets.foreign_flow import flow_faults
from stair_core.loading.loader import OpenSource
from stair_core.loading.prepared import PreparedDataset, prepare_dataset
from stair_core.parallel.world import World
from stair_core.streams import Crop, Pixels, Size, Stream


def prepare_with_flow(
    dataset: Dataset, videos: Sequence[Video], streams: Sequence[Stream], cache: Cache, world: World
) -> PreparedDataset:
    """A model that reads only flow does not need the videos themselves."""
    assert dataset.flow_dir
    frames = [stream for stream in streams if not isinstance(stream, FlowSpec)]
    prepared = prepare_dataset(dataset, videos if frames else (), frames, cache, world)
    if not (spec := next((stream for stream in streams if isinstance(stream, FlowSpec)), None)):
        return prepared
    folder = FlowDir(dataset.flow_dir.absolute(), dataset.flow_bound)
    faults = world.on_root(functools.partial(flow_faults, folder, dataset, videos))
    announce_failures(faults.values())
    open_source = functools.partial(_WithFlow, prepared.open_source, folder, spec)
    return PreparedDataset(dataset, open_source, prepared.unusable.union(faults))


class _WithFlow(Source):
    def __init__(self, open_frames: OpenSource, folder: FlowDir, spec: FlowSpec, video: str) -> None:
        self._sources, self._spec = {"frames": open_frames(video), "flow": folder.source(video, spec)}, spec

    def count(self, name: str) -> int:
        return self._sources[name].count(name)

    def size(self, name: str) -> Size:
        return self._sources[name].size(name)

    def cropped_frame(self, index: int, crop: Crop, reduce: int = 1) -> Pixels:
        return self._sources["frames"].cropped_frame(index, crop, reduce)

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        pixels, spec = self._sources[name]._decode(name, index, reduce), self._spec
        if name == "flow" and isinstance(spec, SteadyFlow):
            field = codec.dequantise(pixels, spec.bound)
            return codec.quantise(field - camera_motion(field, spec.tolerance), spec.bound)
        return pixels

    def close(self) -> None:
        for source in self._sources.values():
            source.close()
