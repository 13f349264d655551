"""The one set-up that `search`, `train`, `multitask` and a dry run share."""
