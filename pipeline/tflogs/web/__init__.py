"""The pages: a read-only site over a store, for `tflogs ui` and `tflogs serve`."""
