"""Intervals for new observations, calibrated on rows that a model did not see."""
