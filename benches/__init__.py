"""Implements `make bench`, which measures snowchute and its baselines in the same run."""
