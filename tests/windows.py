"""The tests that run on Windows, and why some among them are skipped there.

`python tests/windows.py files` lists those files, and `packages` lists what they need installed.
"""

import sys
import tomllib
from pathlib import Path

# The other files need PyTorch, a browser, a server or a cluster.
FILES = """
accidents audit background_upkeep calibrate changes cli collection collection_safety documents
duplicates engines extras files filter_values filters formats kernels keys keywords machine
maintenance many_shards masked metadata native_readers pack pca processes promises records
replacing round_trips search_options shard_manifest shards speed sync tables thread_pool topics
words
"""
_PACKAGES = """
cloudpickle colorama dask[array,dataframe] faiss-cpu gensim h5py hypothesis openpyxl pandas polars
pytest pytest-asyncio safetensors tzdata
"""
SKIPPED = {}


def reason_to_skip(test):
    """`test` is pytest's id. A name in SKIPPED stands for all its parameters."""
    name = test.rpartition("/")[2].removeprefix("test_").replace(".py::test_", "::")
    for reason, names in SKIPPED.items():
        if name in names or name.partition("[")[0] in names:
            return reason
    return None


def packages():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *_PACKAGES.split()]
    wanted += [each for name in ("analysis", "documents", "hub", "report") for each in extras[name]]
    return [each for each in wanted if not each.startswith("eigenpack")]


if __name__ == "__main__":
    files = [f"tests/test_{name}.py" for name in FILES.split()]
    print(*{"files": files, "packages": packages()}[sys.argv[1]], sep="\n")
