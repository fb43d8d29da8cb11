"""The only layer that waits: HTTP, sleeping and interruption, for asyncio, trio and threads."""
