"""From a call to its events: settings, planning, attempts, the tool loop and the clients."""
