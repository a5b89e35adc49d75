"""Integer programs as nets with ranges, and the clock of each. Verilog and streaming HLS are written from them."""
