"""Runs the pure core against real requests, a store and a model."""
