"""The `tf.data` pipelines that draw training batches from a dataset or from sequences in memory."""
