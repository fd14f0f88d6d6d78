"""Demonstrations that need more than the redoubt program."""
