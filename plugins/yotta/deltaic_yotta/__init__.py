"""The Yotta Labs AI Gateway."""
