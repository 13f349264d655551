"""A trained model: loading it, predicting with it, and the export formats."""
