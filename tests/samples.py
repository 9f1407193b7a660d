"""Small made-up corpora, images and models, with a structure that a learner can find."""

import numpy as np

TOPICS = {
    "sea": ["whale", "ship", "wave", "salt", "reef", "tide"],
    "farm": ["cow", "barn", "wheat", "plough", "goat", "hay"],
    "sky": ["star", "moon", "cloud", "comet", "rain", "wind"],
}


def sentences(count, seed=0, length=8):
    """Each of one topic's words, in turn."""
    rng, topics = np.random.default_rng(seed), list(TOPICS.values())
    return [" ".join(rng.choice(topics[i % 3], length)) for i in range(count)]


def stripes(count, seed=0, side=12):
    """Noisy images of upright or level stripes at any phase, and which each is."""
    rng, kinds = np.random.default_rng(seed), np.arange(count) % 2
    waves = np.sin(np.arange(side) * 1.5 + rng.uniform(0, 7, (count, 1)))
    images = np.where(kinds[:, None, None], waves[:, :, None], waves[:, None, :])
    return (images + rng.normal(0, 0.1, images.shape)).astype(np.float32), kinds


def sentence_model(folder, seed=0):
    """An untrained one-layer BERT that knows the words of TOPICS."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *TOPICS]
    words += [word for topic in TOPICS.values() for word in topic]
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=1, initializer_range=0.2, **sizes)
    BertModel(config).save_pretrained(folder)
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    SentenceTransformer(str(folder), local_files_only=True).save(
        str(folder), create_model_card=False
    )
    return str(folder)


def image_model(folder):
    """An untrained one-layer DINOv2, for images of 16 by 16 pixels."""
    from transformers import Dinov2Config, Dinov2Model, ViTImageProcessor

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    Dinov2Model(Dinov2Config(patch_size=8, image_size=16, **sizes)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return str(folder)


def mixed_table(count=120):
    """Three numbers and two categories, all but `c` related."""
    import pandas as pd

    rng = np.random.default_rng(0)
    a = rng.normal(size=count)
    kind = np.array([*"xyz"])[np.digitize(a + 0.3 * rng.normal(size=count), [-0.5, 0.8])]
    b, side = 9 * a + 4 * rng.normal(size=count), np.where(a + rng.normal(size=count) > 0, "l", "r")
    return pd.DataFrame({"a": a, "kind": kind, "b": b, "c": rng.normal(size=count), "side": side})


def blobs(count, kinds=6, width=24, apart=7.0, seed=0):
    """Round clouds of unit variance, each along an axis of its own, and which each row is in."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(kinds, size=count)
    return (rng.normal(size=(count, width)) + apart * np.eye(kinds, width)[classes]), classes
