"""Reading the model files of earlier releases."""
