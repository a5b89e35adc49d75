"""Read `--input` types and files into the arguments of a program."""
