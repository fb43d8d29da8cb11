"""A gateway that serves deltaic's contract to any language.

`deltaic serve` runs it. `deltaic_gateway.app.create_app` gives it as an ASGI application.
"""
