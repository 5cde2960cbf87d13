"""Takes a training step on an empty tensor: `empty.py LAYER`. Prints the shapes that come out."""

import sys

import tensorflow as tf

layers = tf.keras.layers
CASES = {
    "convolution": (layers.Conv2D(8, 3, activation="relu"), [0, 5, 5, 3]),
    "max_pooling": (layers.MaxPooling2D(), [0, 4, 4, 8]),
    "volumes": (layers.Conv3D(8, 3), [0, 5, 5, 5, 3]),
    "no_features": (layers.Dense(7, activation="relu"), [3, 0]),
}


def main(name):
    layer, shape = CASES[name]
    layer.build(shape)

    @tf.function(input_signature=[tf.TensorSpec([None, *shape[1:]])], autograph=False)
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return [y, *tape.gradient(y, [x, *layer.weights])]

    print("started", flush=True)
    print([value.numpy().shape for value in step(tf.ones(shape))])


if __name__ == "__main__":
    main(sys.argv[1])
