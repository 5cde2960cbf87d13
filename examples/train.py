"""Trains a small Keras model on several machines at once. Each rank sees other data; all end with the same weights.

horovodrun -np 2 -H node1:1,node2:1 python train.py
"""

import socket

import horovod.tensorflow.keras as hvd
import numpy as np
import tensorflow as tf

hvd.init()

# Points in a square, to be told apart by whether they lie inside a circle. Put this rank's share of your data here.
points = np.random.default_rng(hvd.rank()).uniform(-1, 1, (4096, 2)).astype("float32")
inside = (np.linalg.norm(points, axis=1) < 0.8).astype("float32")

model = tf.keras.Sequential([tf.keras.layers.Dense(32, "relu"), tf.keras.layers.Dense(1, "sigmoid")])
# The wrapper averages each step's gradients over the ranks.
model.compile(hvd.DistributedOptimizer(tf.keras.optimizers.Adam(0.02)), "binary_crossentropy", metrics=["accuracy"])
history = model.fit(
    points,
    inside,
    batch_size=128,
    epochs=5,
    callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0)],  # every rank starts from rank 0's weights
    verbose=0,
).history

checksum = sum(float(np.abs(weights).sum()) for weights in model.get_weights())
where = f"rank {hvd.rank()} of {hvd.size()} on {socket.gethostname()}"
print(f"{where}: accuracy {history['accuracy'][-1]:.2f}, weights {checksum:.6f}")
