"""TensorFlow, with XLA under tf.function(jit_compile=True)."""
