"""Scores and labels in, numbers out: metrics, intervals, calibration and thresholds."""
