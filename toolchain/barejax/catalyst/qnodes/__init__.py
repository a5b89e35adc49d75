"""Turn a call of a QNode into a plan. Only this package and the PennyLane player import PennyLane."""
