"""Hosts that speak OpenAI's protocols."""
