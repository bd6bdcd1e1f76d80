"""Accuracy, calibration and the claims of the spanning-forest paper."""
