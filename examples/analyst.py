"""For an analyst: reduce a table with missing values and a category, and write a biplot.

Usage: python examples/analyst.py
It needs the extra `report`.
It uses the wine data that comes with scikit-learn, and writes wine.csv, codes.csv and wine.html.
"""

import subprocess
import sys

import numpy as np
from sklearn.datasets import load_wine

import eigenpack as ep

# Write a realistic table, with row names, a column of text, and a twentieth of its values missing.
wine = load_wine()
cells = np.where(np.random.default_rng(0).random(wine.data.shape) < 0.05, "", wine.data.astype(str))
with open("wine.csv", "w") as stream:
    print("sample", *wine.feature_names, "cultivar", sep=",", file=stream)
    for number, (row, kind) in enumerate(zip(cells, wine.target, strict=True), 1):
        print(f"wine {number}", *row, "ABC"[kind], sep=",", file=stream)

command = "reduce wine.csv -k 3 --impute --categorical cultivar -o codes.csv --report wine.html"
subprocess.run([sys.executable, "-m", "eigenpack", *command.split()], check=True)

# Do the same in Python without the cultivar, to see whether the numbers alone predict it. The
# columns have different units. Unless they are standardised, proline's large values dominate.
table = ep.read("wine.csv")
for standardize in (False, True):
    pca = ep.PCA(2, standardize=standardize, missing="impute").fit(table)
    found = ep.evaluate(pca.transform(table), labels="cultivar", metric="euclidean")
    right = found.neighbor_accuracy
    print(f"standardize={standardize}: neighbours tell the cultivar {right:.0%} of the time")
