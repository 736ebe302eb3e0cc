"""The models that are timed, in PyTorch and in JAX. Matrices have their textbook names."""
