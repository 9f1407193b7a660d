"""Show the idea of PCA on four points, step by step. docs/pca-idea.md explains the steps.

It needs the extra `analysis`.
"""

import numpy as np

import eigenpack as ep

points = np.array([[5.0, 6.0], [1.0, 2.0], [4.0, 3.0], [2.0, 5.0]])


def error_along(direction, rows):
    """Return the total squared error of projecting the rows onto a line through the origin."""
    direction = direction / np.linalg.norm(direction)
    residuals = rows - np.outer(rows @ direction, direction)
    return (residuals**2).sum()


centred = points - points.mean(axis=0)
print("Total squared error by the line's angle, for the centred points:")
for degrees in range(0, 180, 15):
    angle = np.radians(degrees)
    print(f"  {degrees:3d}  {error_along(np.array([np.cos(angle), np.sin(angle)]), centred):5.2f}")

pca = ep.PCA(n_components=1).fit(points)
print("\nPCA finds the best of them:", pca.components_[0].round(4))
print("Codes:", pca.transform(points).ravel().round(4))
print("Without centring, the best line leaves", round(ep.low_rank(points, rank=1).error, 4))

residuals = points - pca.inverse_transform(pca.transform(points))
print("\nThe best line through the residuals:", ep.PCA(1).fit(residuals).components_[0].round(4))
print("is the second component:            ", ep.PCA(2).fit(points).components_[1].round(4))

# No linear encoder, even with its best decoder, has a smaller error than PCA's tail energy.
errors = []
for encoder in np.random.default_rng(0).standard_normal((1000, 2, 1)):
    codes = centred @ encoder
    errors.append(((centred - codes @ np.linalg.lstsq(codes, centred)[0]) ** 2).sum())
print(
    f"\nBest of 1,000 random linear maps: {min(errors):.4f}; the bound: {pca.tail_energy_[1]:.4f}"
)
print(f"\n{pca.summary_}")
