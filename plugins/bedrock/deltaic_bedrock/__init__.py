"""Amazon Bedrock, and the Converse protocol."""
