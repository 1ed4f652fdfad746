"""`tflogs collect`: follows log files as they grow and rotate."""
