"""Real agents and a real model server, run through the proxy."""
