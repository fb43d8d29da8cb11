"""The types that callers see: messages, requests, events, responses and errors."""
