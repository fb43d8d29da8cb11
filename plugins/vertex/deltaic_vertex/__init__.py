"""Gemini and Claude on Vertex."""
