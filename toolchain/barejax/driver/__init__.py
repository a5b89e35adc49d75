"""`compile`, which runs the stages in order, and the Program that it returns."""
