"""Adapters for other makers' pretrained models."""
