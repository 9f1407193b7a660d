"""Principal components: mergeable moments, solvers and estimators."""
