"""A gateway's settings, with a provider for each protocol that is named after it."""

import json

from tests.kit.helpers import PROTOCOLS


def write_settings(folder, simulator, routes, on_missing="emulate"):
    lines = ["retries = 0", f"gateway.store = {json.dumps(str(folder / 'gateway.db'))}"]
    for protocol in sorted({model.partition("/")[0] for model in routes.values()}):
        table = simulator.settings(PROTOCOLS[protocol], protocol)
        lines += [f'providers.{protocol}.{name} = "{value}"' for name, value in table.items()]
    for name, model in routes.items():
        route = f'{{ targets = ["{model}"], on_missing = "{on_missing}" }}'
        lines.append(f'gateway.routes."{name}" = {route}')
    lines += [f'gateway.prices."{m}" = {{ input = 1, output = 1 }}' for m in set(routes.values())]
    config = folder / "gateway.toml"
    config.write_text("\n".join(lines))
    return config
