"""Models, training and prediction: the only package that uses torch."""
