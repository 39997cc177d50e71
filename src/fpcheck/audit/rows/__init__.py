"""The audit of softmax, log_softmax, rms_norm and layer_norm. Start reading at `stages`."""
