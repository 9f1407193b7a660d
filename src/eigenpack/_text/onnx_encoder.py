"""Sentence models and cross-encoders without PyTorch. They give what sentence-transformers does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._core.blocks import spans
from .._core.model import Model
from .._io.source import RowSink
from .model_files import NeedsPyTorch, settings_in, tokenizer_in
from .onnx_networks import Tokens, open_network
from .pooling import Pooling, activation
from .text_encoder import Embedded, TextEncoder, in_batches_by_length

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

_TEXTS_AT_ONCE = 2048  # This many texts are sorted by length together. More needs less padding.
_OWN_SETTINGS = "config_sentence_transformers.json"


def _in_batches(encodings: list[Encoding], run: Callable[[Tokens], np.ndarray]) -> np.ndarray:
    """Return a row of `run`'s for each text, in order."""
    counts = np.array([len(each) for each in encodings])
    return in_batches_by_length(counts, lambda batch: run(Tokens.of([encodings[n] for n in batch])))


class OnnxEncoder(TextEncoder):
    """A sentence model. `describe` makes its `Model` from its saved prompts and similarity."""

    def __init__(self, folder: Path, describe: Callable[[dict[str, str], str], Model]) -> None:
        settings = settings_in(folder / _OWN_SETTINGS)
        if settings.get("model_type", "SentenceTransformer") != "SentenceTransformer":
            raise NeedsPyTorch(f"it is a {settings['model_type']}")
        self._pooling, self._width = Pooling(folder), settings.get("truncate_dim")
        self._tokenizer, self.token_limit = tokenizer_in(folder)
        self._network = open_network(folder)
        self.model = describe(
            settings.get("prompts") or {}, settings.get("similarity_fn_name") or "cosine"
        )

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        prompt, sink, cut = self.prompt(as_queries), RowSink("The texts"), 0
        skipped = 0 if self._pooling.includes_prompt or not prompt else self._prompt_length(prompt)

        def run(tokens: Tokens) -> np.ndarray:
            return self._pooling(self._network(tokens), tokens.lengths, skipped)[:, : self._width]

        for span in spans(len(texts), 1, _TEXTS_AT_ONCE):
            encodings = self._encoded([prompt + text for text in texts[span]])
            cut += sum(
                bool(each.overflowing) for each in encodings if len(each) == self.token_limit
            )
            sink.append(_in_batches(encodings, run))
        return Embedded(sink.matrix(), cut)

    def _encoded(self, texts: list[str]) -> list[Encoding]:
        """Tokenise texts. A batch wakes the tokenizer's threads, which one text need not."""
        tokenizer = self._tokenizer
        return (
            [tokenizer.encode(texts[0])] if len(texts) == 1 else tokenizer.encode_batch_fast(texts)
        )

    def _prompt_length(self, prompt: str) -> int:
        """Return the number of a prompt's tokens, without any special one that ends a text."""
        ids, added = self._tokenizer.encode(prompt).ids, self._tokenizer.get_added_tokens_decoder()
        return len(ids) - bool(ids and ids[-1] in added and added[ids[-1]].special)

    def tokenizer(self) -> Tokenizer:
        return type(self._tokenizer).from_str(self._tokenizer.to_str())


class OnnxReranker:
    """A cross-encoder, as a function of a query and some texts."""

    def __init__(self, folder: Path) -> None:
        config, own = settings_in(folder / "config.json"), settings_in(folder / _OWN_SETTINGS)
        kinds, labels = config.get("architectures") or [""], config.get("id2label", range(2))
        if not kinds[0].endswith("SequenceClassification") or len(labels) != 1:
            raise NeedsPyTorch("it is not a classifier with one label")
        if len(settings_in(folder / "modules.json")) > 1 or own.get("default_prompt_name"):
            raise NeedsPyTorch("it has several modules, or a prompt")
        self._finish = activation(
            own.get("activation_fn")
            or config.get("sentence_transformers", {}).get("activation_fn")
            or config.get("sbert_ce_default_activation_function")
            or "torch.nn.Sigmoid"
        )
        self._tokenizer, self._network = tokenizer_in(folder)[0], open_network(folder, True)
        # transformers tells a network which text a token is from only if its tokenizer says so.
        settings = settings_in(folder / "tokenizer_config.json")
        is_generic = settings.get("tokenizer_class") in (
            "PreTrainedTokenizerFast",
            "TokenizersBackend",
        )
        usual = [] if is_generic else ["token_type_ids"]
        self._has_types = "token_type_ids" in settings.get("model_input_names", usual)

    def __call__(self, query: str, texts: list[str]) -> np.ndarray:
        encodings = self._tokenizer.encode_batch_fast([(query, text) for text in texts])
        return self._finish(_in_batches(encodings, self._logits)[:, 0])

    def _logits(self, tokens: Tokens) -> np.ndarray:
        return self._network(tokens._replace(types=tokens.types * self._has_types))
