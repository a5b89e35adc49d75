"""Wrap compiled programs as a library for PlatformIO, Arduino, CMake and Zephyr, and as a project that uploads it."""
