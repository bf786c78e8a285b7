"""What kernels are built from: decorators, their disk cache, vectors and threads."""
