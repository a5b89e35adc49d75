"""The back end from the loop IR to Verilog, for programs that compute with integers."""
