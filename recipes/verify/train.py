"""The checks of TensorFlow and Horovod. With no check named, it only imports them."""

import functools
import importlib.util
import os

import checks
import numpy as np
import tensorflow as tf

keras = tf.keras
hvd = hvd_keras = None
if importlib.util.find_spec("horovod"):
    import horovod.tensorflow as hvd
    import horovod.tensorflow.keras as hvd_keras

dependencies = checks.dependencies


@functools.lru_cache(None)
def rank():
    if hvd:
        hvd.init()
    return hvd.rank() if hvd else 0


def matmul():
    a = np.random.RandomState(0).rand(48, 48).astype("float32")
    np.testing.assert_allclose(tf.matmul(a, a), a @ a, rtol=1e-4)
    return "TensorFlow agrees with numpy"


@functools.lru_cache(None)
def trained():
    """Each rank starts from its own weights and sees its own data."""
    tf.random.set_seed(rank())
    images = np.random.RandomState(rank()).randn(64, 6, 6, 1).astype("float32")
    start = [keras.initializers.RandomNormal(stddev=0.1, seed=1 + 2 * rank() + layer) for layer in (0, 1)]
    model = keras.Sequential(
        [
            keras.layers.Conv2D(4, 3, activation="relu", input_shape=(6, 6, 1), kernel_initializer=start[0]),
            keras.layers.Flatten(),
            keras.layers.Dense(1, kernel_initializer=start[1]),
        ]
    )
    optimizer = keras.optimizers.SGD(0.05)
    model.compile(hvd_keras.DistributedOptimizer(optimizer) if hvd else optimizer, "mse")
    callbacks = [hvd_keras.callbacks.BroadcastGlobalVariablesCallback(0)] if hvd else []
    history = model.fit(images, 1 + images.mean(axis=(1, 2, 3)), 16, epochs=4, verbose=0, callbacks=callbacks)
    return model, history.history["loss"]


def train():
    _, losses = trained()
    assert losses[-1] < losses[0] / 2, f"the loss did not fall: {losses}"
    return "a Keras model learns"


def ranks():
    with_mpi = os.environ["MPI"] != "none"
    assert hvd.allgather([rank()]).numpy().tolist() == [0, 1], f"the world has {hvd.size()} ranks"
    assert hvd.gloo_built(), "Gloo was not built"
    assert hvd.mpi_enabled() if with_mpi else hvd.gloo_enabled(), "the wrong controller is in use"
    return f"two ranks over {'MPI' if with_mpi else 'Gloo'}"


def _allreduce(dtype):
    values = np.arange(100, dtype=dtype)
    np.testing.assert_array_equal(hvd.allreduce(tf.constant(values * (rank() + 1)), op=hvd.Sum), values * 3)
    return "the sums are exact"


def allreduce_fp32():
    return _allreduce("float32")


def allreduce_fp16():
    return _allreduce("float16")


def broadcast():
    np.testing.assert_array_equal(hvd.broadcast(tf.constant([7.0 + rank()]), root_rank=1), [8.0])
    return "the root's value arrives"


def equal_weights():
    weights = np.concatenate([array.ravel() for array in trained()[0].get_weights()])
    first, second = hvd.allgather(weights[None]).numpy()
    np.testing.assert_array_equal(first, second)
    return "equal after training on different data"


def gpu():
    tf.config.set_soft_device_placement(False)
    with tf.device("/GPU:0"):
        ones = tf.ones([1, 8, 8, 4])
        convolved = tf.nn.conv2d(ones, tf.ones([3, 3, 4, 1]), 1, "VALID")
        product = tf.matmul(tf.ones([8, 8]), tf.ones([8, 8]))
    np.testing.assert_allclose(convolved, 36)
    np.testing.assert_allclose(product, 8)
    return "cuBLAS and cuDNN compute"


def gpu_allreduce():
    tf.config.set_soft_device_placement(True)
    rank()
    with tf.device("/GPU:0"):
        np.testing.assert_allclose(hvd.allreduce(tf.ones([64]), op=hvd.Sum, prescale_factor=2.0), 2)
    return "one rank, with NCCL" if hvd.nccl_built() else "one rank, through the CPU"


checks.run(globals())
