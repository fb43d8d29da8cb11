"""Ollama, and its chat protocol."""
