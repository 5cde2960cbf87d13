"""Reproducible source builds of TensorFlow and Horovod."""

__version__ = "0.1.0"
