"""The manual's Python runs, each page from its top, on small stand-ins for the user's data."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import clustered
from samples import sentences

import eigenpack as ep

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}


def stand_ins(page, model):
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from llama_index.core import MockEmbedding, Settings, VectorStoreIndex
    from sklearn.manifold import TSNE
    from sklearn.pipeline import make_pipeline

    rows, keys = clustered(300, 64), ["a", "b", "old-1", "old-2", *map(str, range(296))]
    vectors = ep.Vectors(rows, keys=keys, metadata={"lang": "en", "species": [*"xyz"] * 100})
    for name in ("chunks", "old", "new"):
        ep.write(vectors, f"{name}.parquet")
    Path("notes").mkdir()
    for name in ("corpus.txt", "notes/a.md"):
        Path(name).write_text("\n".join(sentences(99)))
    Path("qrels.tsv").write_text("0\ta\t1\n1\tb\t1\n")
    Path("en-es.txt").write_text("".join(f"{key} {key}\n" for key in keys))
    Settings.embed_model = MockEmbedding(4)
    few = page in ("collection.md", "search.md")
    index, table = ep.pack(vectors, exact=True), pd.DataFrame(rows[:, :5], columns=[*"abcde"])
    return {
        **dict.fromkeys(("vectors", "originals", "new_vectors"), vectors),
        **dict.fromkeys(("queries", "sample", "new_queries"), rows[:50]),
        **{"ep": ep, "index": index, "old_index": index, "query": rows[0], "keys": keys[:2]},
        "matrix": rows[:2] if few else rows,
        "table": ep.read(table.assign(species=[*"xyz"] * 100)),
        "codes": np.array(table)[:, :2],
        "test_rows": rows[:20],
        **{"questions": sentences(20), "answers": sentences(20, 1), "base": model},
        "embedding": DeterministicFakeEmbedding(size=4),
        **{each.__name__: each for each in (TSNE, make_pipeline, VectorStoreIndex)},
    }


@pytest.mark.filterwarnings("ignore::eigenpack.Notice")
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(page, sentence_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(ep.embed.__kwdefaults__, "model", sentence_model)
    names = stand_ins(page, sentence_model)
    for block in PAGES[page]:
        try:
            exec(compile(block, page, "exec"), names)
        except FileNotFoundError as error:
            if "No model could be fetched" not in str(error):
                raise
            pytest.skip("Its model cannot be fetched.")
