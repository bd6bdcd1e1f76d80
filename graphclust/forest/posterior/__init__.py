"""The posterior of the Bayesian spanning forest, with learned scales."""
