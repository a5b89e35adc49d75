"""The QPUs that `qpu=` can name: the C that each links into the firmware, and what it does on the host."""
