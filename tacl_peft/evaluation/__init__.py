"""Finals on the test rows, and the verdict on them."""
