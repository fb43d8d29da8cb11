"""OpenAI, and the Chat Completions and Responses protocols."""
