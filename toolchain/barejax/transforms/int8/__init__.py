"""Quantisation to int8, and the integer layers that it shares with imported models."""
