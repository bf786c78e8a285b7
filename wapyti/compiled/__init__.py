"""How kernels are built, stored, called and shared between threads."""
