"""A pretrained image model of transformers, which gives one vector for each image."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
import transformers

from .._core.accepted import DeviceLike, Json
from .._core.errors import InputError
from .._io.images import as_seen
from .pretrained import load_as

_LEAST_SIDE = 512  # A large JPEG is decoded at no less than this size, which is quicker than whole.
_MOST_STRETCH = 8  # A longer image is cropped, since scaling its short side would make it huge.


class ImageModel:
    def __init__(self, folder: Path, name: str, device: DeviceLike) -> None:
        self._name = name
        self._network = load_as(self._load, folder, name, device)

    def _load(
        self, folder: str, device: str, model_kwargs: Json, **options: Json
    ) -> torch.nn.Module:
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # A classifier's unused head is no news.
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(folder, **options)
            network, loading = transformers.AutoModel.from_pretrained(
                folder, output_loading_info=True, dtype=torch.float32, **model_kwargs, **options
            )
        except ImportError as error:
            raise InputError(
                f"{self._name} cannot be loaded: {' '.join(str(error).split())}"
            ) from None
        finally:
            transformers.logging.set_verbosity(verbosity)
        # Weights that the file lacks are random. A classifier's file often lacks the pooler's.
        self._has_pooler = not loading["missing_keys"]
        if random := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise InputError(f"{self._name} lacks some of its weights, such as {random[0]!r}.")
        self._device = device
        return network.to(device).eval()

    def pixels_of(self, path: Path) -> np.ndarray:
        """Return an image as the model takes it. Raise OSError if the file cannot be read."""
        image = as_seen(path, _LEAST_SIDE)
        across, down = (max(0, side - _MOST_STRETCH * min(image.size)) // 2 for side in image.size)
        image = image.crop((across, down, image.width - across, image.height - down))
        return np.asarray(self._processor(image, return_tensors="pt")["pixel_values"][0])

    @torch.inference_mode()
    def vectors(self, images: list[np.ndarray]) -> np.ndarray:
        if len({image.shape for image in images}) > 1:
            return np.concatenate([self.vectors([image]) for image in images])
        run = getattr(self._network, "get_image_features", self._network)
        output = run(pixel_values=torch.from_numpy(np.stack(images)).to(self._device))
        pooled = output.get("pooler_output") if self._has_pooler else None
        found = output["last_hidden_state"][:, 0] if pooled is None else pooled
        return np.asarray(found.flatten(1).float().cpu())
