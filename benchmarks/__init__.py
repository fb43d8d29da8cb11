"""deltaic beside the official SDKs and other gateways. See docs/performance.md."""
