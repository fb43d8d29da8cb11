"""A gateway that serves deltaic's contract to any language."""
