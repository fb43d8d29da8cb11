"""From bytes to events: framing, decoding into signals, and assembly. No I/O and no clock."""
