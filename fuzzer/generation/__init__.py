"""Make cases: Hypothesis draws recipes and NumPy expands them into batches."""
