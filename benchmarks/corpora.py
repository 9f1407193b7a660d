"""The benchmarks' data: built from public packages and models, cached outside the repository."""

from __future__ import annotations

import functools
import gzip
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("EIGENPACK_BENCH_DATA", Path.home() / ".cache" / "eigenpack-bench"))
# Each judged collection is a folder here, in BEIR's layout.
JUDGED = Path(os.environ.get("EIGENPACK_BENCH_JUDGED", CACHE / "judged"))
WORDNET = Path("/usr/share/wordnet")
FASHION = Path("/usr/share/datasets/fashion-mnist")
QUERIES = 1_000
REAL_QUERIES = 4_000  # At most this many of a judged collection's queries are embedded.
ROWS = 100_000


@dataclass(frozen=True)
class Task:
    """A collection, queries that are not in it, and the metric to search it by."""

    rows: np.ndarray
    queries: np.ndarray
    metric: str


def cached(build: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Keep a builder's result as an .npy file named after it and its arguments, and map that."""

    @functools.wraps(build)
    def load(*names: str) -> np.ndarray:
        path = CACHE / ("-".join([build.__name__, *names]).replace("/", "-") + ".npy")
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial.npy")
            np.save(partial, build(*names))
            partial.rename(path)
        return np.load(path, mmap_mode="r")

    return load


def installed(path: Path, package: str) -> Path:
    if not path.exists():
        raise SystemExit(f"{path} is missing. Install it with: apt-get install {package}")
    return path


def wordnet() -> list[tuple[str, str, str]]:
    """Each synset's first word, definition and whole gloss."""
    entries = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in installed(WORDNET / f"data.{part}", "wordnet-base").read_text().splitlines():
            if not line.startswith(" "):
                fields, gloss = line.split("|", 1)
                word = re.sub(r"\(.*", "", fields.split()[4]).replace("_", " ")
                entries.append((word, gloss.split('; "')[0].strip(), gloss.strip()))
    return entries


def wordnet_categories() -> list[int]:
    """Each synset's lexicographer file, one of 45, in the order of `wordnet`."""
    files = (WORDNET / f"data.{part}" for part in ("noun", "verb", "adj", "adv"))
    return [
        int(line.split()[1])
        for file in files
        for line in file.read_text().splitlines()
        if line[0] != " "
    ]


def plain_words(text: str) -> str:
    return " ".join(re.findall("[a-z]+", text.lower()))


def gcide() -> str:
    packed = installed(Path("/usr/share/dictd/gcide.dict.dz"), "dict-gcide").read_bytes()
    return gzip.decompress(packed).decode("latin-1")


def dictionary() -> Path:
    """GCIDE and WordNet's glosses: lower case, runs of a-z, 1,000 tokens a line."""
    path = CACHE / "dictionary.txt"
    if not path.exists():
        text = gcide().replace("[1913 Webster]", "")
        words = re.findall(
            "[a-z]+", " ".join([text, *(gloss for _, _, gloss in wordnet())]).lower()
        )
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join(" ".join(words[i : i + 1000]) + "\n" for i in range(0, len(words), 1000))
        )
    return path


def embed(texts: list[str], name: str = "all-MiniLM-L6-v2") -> np.ndarray:
    import eigenpack as ep

    return np.array(ep.embed(texts, model=name))


@cached
def definitions() -> np.ndarray:
    return embed(list(dict.fromkeys(definition for _, definition, _ in wordnet())))


@cached
def headwords() -> np.ndarray:
    words = sorted({word for word, _, _ in wordnet()})
    return embed([words[i] for i in np.random.default_rng(0).permutation(len(words))[:3_000]])


@functools.cache
def passage_texts() -> tuple[list[tuple[int, str]], list[str]]:
    """Windows of 40 words from GCIDE's long entries.

    First 15,000 that overlap by three quarters, in order, each with its place in its entry. Then
    10,000 that do not overlap, from other entries.
    """
    text = gcide()
    prose = (re.sub(r"\[.*?\]|\\.*?\\", " ", entry) for entry in re.split(r"\n\n(?=\S)", text))
    entries = [words for entry in prose if len(words := re.findall("[A-Za-z]{2,}", entry)) >= 150]
    order = iter(np.random.default_rng(0).permutation(len(entries)))

    def windows(count: int, stride: int) -> list[tuple[int, str]]:
        found: list[tuple[int, str]] = []
        while len(found) < count:
            words = entries[next(order)][:400]
            starts = range(0, len(words) - 39, stride)
            found += enumerate(" ".join(words[start : start + 40]) for start in starts)
        return found[:count]

    return windows(15_000, 10), [window for _, window in windows(10_000, 40)]


@cached
def passages() -> np.ndarray:
    windows, others = passage_texts()
    return embed([window for _, window in windows] + others)


@cached
def word_vectors() -> np.ndarray:
    with tempfile.TemporaryDirectory() as prefix:
        create = ["micromamba", "create", "-yq", "--no-deps", "-c", "conda-forge"]
        subprocess.run(
            [*create, "-p", f"{prefix}/env", "spacy-model-en_core_web_lg=3.8"], check=True
        )
        matrix = np.load(next(Path(prefix).rglob("vocab/vectors")))
    return matrix[matrix.any(axis=1)]


@cached
def fashion_pixels() -> np.ndarray:
    """The 60,000 training images, then the 10,000 test images."""
    parts = []
    for split in ("train", "t10k"):
        path = installed(FASHION / f"{split}-images-idx3-ubyte.gz", "dataset-fashion-mnist")
        parts.append(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16))
    return np.concatenate(parts).reshape(-1, 784).astype(np.float32)


def fashion_classes(split: str = "train") -> np.ndarray:
    """Of the training images, or with "t10k" of the test images."""
    path = installed(FASHION / f"{split}-labels-idx1-ubyte.gz", "dataset-fashion-mnist")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=8)


@cached
def fashion_features() -> np.ndarray:
    """ResNet-50's 2,048 pooled features of the first 61,000 images, enlarged to 56 x 56."""
    import torch
    from transformers import ResNetModel

    model = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
    images = torch.tensor(fashion_pixels()[:61_000]).view(-1, 1, 28, 28)
    features = []
    with torch.inference_mode():
        for batch in images.split(250):
            large = torch.nn.functional.interpolate(batch / 255, size=56, mode="bilinear")
            pixels = ((large - 0.45) / 0.225).expand(-1, 3, -1, -1)
            pixels = pixels.contiguous(memory_format=torch.channels_last)
            features.append(model(pixels).pooler_output.flatten(1))
    return torch.cat(features).numpy()


@cached
def token_table(model: str) -> np.ndarray:
    """A model's token vectors: wide rows whose variance is spread over all directions."""
    import eigenpack as ep

    return np.asarray(ep.read(f"hf://{model}"), np.float32)


def judged_texts(name: str, part: str) -> list[str]:
    """The texts of a judged collection's "corpus" or "queries", each after its title."""
    path = JUDGED / name / f"{part}.jsonl"
    if not path.exists():
        raise SystemExit(f"{path} is missing. docs/benchmarks.md says where it comes from.")
    with path.open(encoding="utf-8") as lines:
        return [f"{row.get('title', '')} {row['text']}".strip() for row in map(json.loads, lines)]


@cached
def documents(name: str) -> np.ndarray:
    return embed(judged_texts(name, "corpus"))


@cached
def real_queries(name: str) -> np.ndarray:
    """Some of a judged collection's queries, in a random order."""
    texts = judged_texts(name, "queries")
    return embed(
        [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:REAL_QUERIES]]
    )


def judged(name: str) -> Task:
    return Task(np.array(documents(name)), np.array(real_queries(name)[:QUERIES]), "cosine")


def shuffled(matrix: np.ndarray, metric: str) -> Task:
    order = np.random.default_rng(0).permutation(len(matrix))
    return Task(matrix[order[QUERIES : QUERIES + ROWS]], matrix[order[:QUERIES]], metric)


def train_and_test(matrix: np.ndarray, metric: str) -> Task:
    return Task(np.array(matrix[:60_000]), np.array(matrix[60_000 : 60_000 + QUERIES]), metric)


def noise() -> np.ndarray:
    return np.random.default_rng(1).standard_normal((ROWS + QUERIES, 384), dtype=np.float32)


TASKS: dict[str, Callable[[], Task]] = {
    "sentences": lambda: shuffled(definitions(), "cosine"),
    "words": lambda: shuffled(word_vectors(), "cosine"),
    "fashion": lambda: train_and_test(fashion_pixels(), "euclidean"),
    "words-dot": lambda: shuffled(word_vectors(), "dot"),
    "resnet": lambda: train_and_test(fashion_features(), "cosine"),
    "tokens": lambda: shuffled(token_table("FacebookAI/roberta-base"), "cosine"),
    "tokens-dot": lambda: shuffled(token_table("FacebookAI/roberta-base"), "dot"),
    "clumps": lambda: shuffled(token_table("openai-community/gpt2"), "cosine"),
    "clumps-dot": lambda: shuffled(token_table("openai-community/gpt2"), "dot"),
    "code": lambda: judged("code"),
    "scifact": lambda: judged("scifact"),
    "noise": lambda: shuffled(noise(), "cosine"),
}
