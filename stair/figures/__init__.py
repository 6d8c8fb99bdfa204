"""Figures: one style, learning curves, and comparisons."""
