"""Cohere, and its chat protocol."""
