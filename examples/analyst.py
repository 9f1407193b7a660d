"""For an analyst: from a table to components, outliers and a page to send.

Usage: python examples/analyst.py
It uses the wine data that comes with scikit-learn, and writes wine.csv, codes.csv and wine.html.
"""

from sklearn.datasets import load_wine

import eigenpack as ep

wine = load_wine()
with open("wine.csv", "w") as stream:
    print("sample", *wine.feature_names, "cultivar", sep=",", file=stream)
    for number, (row, kind) in enumerate(zip(wine.data, wine.target, strict=True), 1):
        print(f"wine {number}", *row, "ABC"[kind], sep=",", file=stream)

table = ep.read("wine.csv")  # finds the keys and the features, and keeps the cultivar as metadata

# The columns are in different units. Left so, proline's large numbers decide everything.
for standardize in (False, True):
    pca = ep.PCA(2, standardize=standardize).fit(table)
    found = ep.evaluate(pca.transform(table), labels="cultivar", metric="euclidean")
    right = found.neighbor_accuracy
    print(f"standardize={standardize}: neighbours tell the cultivar {right:.0%} of the time")

print(pca.summary_)
ep.write(pca.transform(table), "codes.csv")
print(
    *ep.report(pca, "wine.html", data=table, color="cultivar", title="Wine, in two components")[
        -2:
    ],
    sep="\n",
)
