"""Images and video from fal."""
