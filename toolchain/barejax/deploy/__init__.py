"""From compiled code to something that runs: the library, firmware, calls and reports."""
